#pragma once

#include "data/passes.hpp"
#include "data/row_factor.hpp"

namespace linreg {

/// The sums over some rows, from their factor and on its backend. If the `real` rows are still there, refinement reads
/// them.
class FactorPasses final : public Passes {
 public:
  FactorPasses(RowFactor factor, Index features, Backend& host, Passes* real = nullptr);

  [[nodiscard]] const Rows& rows() const override { return shape_; }
  [[nodiscard]] Index count() const override { return real_ != nullptr ? real_->count() : 0; }
  [[nodiscard]] double gram_error() const override { return real_ != nullptr ? real_->gram_error() : 1; }
  [[nodiscard]] Backend& backend() const override { return factor_.r.backend(); }
  [[nodiscard]] Backend& host() const override { return host_; }

  [[nodiscard]] const RowFactor& factor() const { return factor_; }
  [[nodiscard]] bool has_rows() const override { return real_ != nullptr; }

  DenseMatrix typical_row() override;
  std::vector<ColumnDigits> digits(Index sampled_rows) override {
    return has_rows() ? real_->digits(sampled_rows) : factor_.digits;
  }
  DenseMatrix sample(std::span<const Index> chosen, Backend& into) override { return real().sample(chosen, into); }
  DenseMatrix gram(const GramRequest& request) override;
  std::vector<double> gradient(std::span<const double> coefficients, bool subtract_y) override {
    return real_ != nullptr ? real_->gradient(coefficients, subtract_y) : std::vector<double>();
  }
  DoubleDoubles exact_gradient(const Frame& frame, const Combinations& residuals) override;
  std::vector<WorstRow> worst_rows(const Frame& frame, const Combinations& residuals,
                                   std::span<const double> allowances) override {
    return real().worst_rows(frame, residuals, allowances);
  }
  std::vector<double> scan() override;
  WeightTotals weight_totals() override { return factor_.totals; }

 private:
  [[nodiscard]] Passes& real() const;

  RowFactor factor_;
  Backend& host_;
  Passes* real_;
  Rows shape_;
};

/// The answer to a request, from an upper triangular factor of the weighted Z in its frame, which it may overwrite.
DenseMatrix gram_of_rows(const DenseMatrix& z, const GramRequest& request);

}  // namespace linreg
