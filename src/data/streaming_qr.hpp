#pragma once

#include "base/host_algebra.hpp"
#include "data/passes.hpp"

namespace linreg {

/// Rows of [X Y], reduced to what a fit needs. Values are in the caller's units.
struct StreamingQr {
  StreamingQr() = default;
  explicit StreamingQr(Index columns) : mean(columns), triangle(columns * columns, 0.0) {}

  WeightTotals totals;
  DoubleDouble weight;
  bool input_was_f32 = false;  ///< Whether any X was f32, whose rounding the rank rule must allow for.
  DoubleDoubles mean;
  std::vector<double> triangle;  ///< R of the QR factorisation of the weighted, centred rows; row-major.

  auto tie() { return std::tie(totals, weight, input_was_f32, mean, triangle); }
  [[nodiscard]] Index columns() const { return std::ssize(mean); }
  [[nodiscard]] bool empty() const { return totals.rows == 0; }
  [[nodiscard]] Eigen::Map<const RowMatrix> r() const { return {triangle.data(), columns(), columns()}; }
  /// A bound on the length of any column about zero.
  [[nodiscard]] double size() const;

  /// These three throw, if at all, before they change anything. `rows` are rows of [s X Y].
  void add(const Eigen::Ref<const Matrix>& rows, int threads);
  void merge(const StreamingQr& other, int threads = 1);
  void decay(double factor);

 private:
  void check_range(double more_weight, double more_size) const;
  void join(const DoubleDoubles& other_mean, DoubleDouble other_weight, Vector& scratch);
  void fold(Vector& row, Index first);
  void fold_all(const Eigen::Ref<const Matrix>& rows, bool triangular, int threads);
};

/// Whether so few rows are cheaper to take in as they are than through their Gram matrix.
inline bool is_short(const Rows& rows) {
  return rows.count() < std::min(4 * rows.columns(), 24 + 3 * rows.columns() / 2);
}

/// Adds the rows to `tally`. One pass, unless they are ill-conditioned.
void add_rows(Passes& passes, StreamingQr& tally);

/// The sums over a tally's rows, from its factor. If the `real` rows are still there, refinement reads them.
class FactorPasses final : public Passes {
 public:
  FactorPasses(const StreamingQr& tally, Index features, int threads, Passes* real = nullptr);

  [[nodiscard]] const Rows& rows() const override { return shape_; }
  [[nodiscard]] Index count() const override { return real_ != nullptr ? real_->count() : 0; }
  [[nodiscard]] DeviceKind device() const override { return real_ != nullptr ? real_->device() : DeviceKind::cpu; }
  [[nodiscard]] double gram_error() const override { return real_ != nullptr ? real_->gram_error() : 1; }
  [[nodiscard]] int threads() const override { return threads_; }

  std::vector<double> sample(std::span<const Index> chosen) override;
  std::vector<double> gram(const GramRequest& request) override;
  std::vector<double> gradient(std::span<const double> coefficients, bool subtract_y) override {
    return real_ != nullptr ? real_->gradient(coefficients, subtract_y) : std::vector<double>();
  }
  std::vector<DoubleDouble> exact_gradient(const Frame& frame, const Combinations& residuals) override;
  std::vector<double> scan() override;
  WeightTotals weight_totals() override { return tally_.totals; }
  bool cholesky(Index order, std::span<double> h, std::span<double> b) override {
    return backend_->cholesky(order, h, b);
  }

 private:
  const StreamingQr& tally_;
  int threads_;
  Passes* real_;
  Rows shape_;
  std::unique_ptr<Backend> backend_;
};

}  // namespace linreg
