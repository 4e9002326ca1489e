#include "cpu/backend.hpp"

#include "base/errors.hpp"
#include "base/parallel.hpp"
#include "cpu/factorizations.hpp"
#include "cpu/passes.hpp"
#include "cpu/prefetch.hpp"

namespace linreg::cpu {
namespace {

WeightTotals total_weights(const Rows& rows, Index /*first*/) {
  // One logarithm serves for as many weights as can be multiplied safely.
  WeightTotals totals;
  double product = 1;
  for (Index i = 0; i < rows.count(); ++i) {
    const double weight = element(rows.x, i, 0);
    if (!(weight > 0)) continue;
    ++totals.rows;
    const double next = product * weight;
    const bool safe = next > 1e-300 && next < 1e300;
    if (!safe) totals.log_weights += std::log(product);
    product = safe ? next : weight;
  }
  totals.log_weights += std::log(product);
  return totals;
}

void gather_view(const MatrixView& from, const Index* chosen, const MatrixView& to) {
  if (to.cols == 0) return;
  with_element_type(from.type, [&](auto type) {
    using T = decltype(type);
    const T* const in = static_cast<const T*>(from.data);
    T* const out = const_cast<T*>(static_cast<const T*>(to.data));
    const auto later = [&](Index i, Index by) {
      return address_of(in + chosen[std::min(i + by, to.rows - 1)] * from.row_stride);
    };
    if (runs_along_rows(to)) {
      const Index bytes = from.col_stride == 1 ? std::min<Index>(bytes_per_row(from), 512) : 0;
      for (Index i = 0; i < to.rows; ++i) {
        for (Index at = 0; at < bytes + kLineBytes - 1; at += kLineBytes) prefetch(later(i, 12) + at);
        const T* const row = in + chosen[i] * from.row_stride;
        for (Index j = 0; j < to.cols; ++j) out[i * to.row_stride + j] = row[j * from.col_stride];
      }
      return;
    }
    for (Index j = 0; j < to.cols; ++j) {
      for (Index i = 0; i < to.rows; ++i) {
        prefetch(later(i, 48) + j * from.col_stride * Index{sizeof(T)});
        out[i + j * to.col_stride] = in[chosen[i] * from.row_stride + j * from.col_stride];
      }
    }
  });
}

class Cpu final : public Backend {
 public:
  explicit Cpu(int threads) : threads_(threads) {}

  [[nodiscard]] std::string description() const override {
    return join(threads_, threads_ == 1 ? " thread, " : " threads, ", instruction_set());
  }

  std::vector<double> gram(const Rows& rows, const GramRequest& request) override {
    return cpu::gram(rows, request, threads_);
  }

  std::vector<double> gradient(const Rows& rows, std::span<const double> coefficients) override {
    return cpu::gradient(rows, coefficients, threads_);
  }

  std::vector<DoubleDouble> exact_gradient(const Rows& rows, const Frame& frame,
                                           const Combinations& residuals) override {
    return cpu::exact_gradient(rows, frame, residuals, threads_);
  }

  bool predict(const MatrixView& x, std::span<const double> coefficients, const OutputView& out) override {
    return cpu::predict(x, coefficients, out, threads_);
  }

  Projected project(const Rows& rows, const Projection& projection, const MatrixView& out,
                    std::span<const Index> cuts) override {
    return cpu::project(rows, projection, out, cuts, threads_);
  }

  std::vector<Index> fit_groups(const Rows& rows, std::span<const Index> cuts, const SmallFit& fit,
                                const OutputView& records) override {
    return cpu::fit_groups(rows, cuts, fit, records, threads_);
  }

  Rows gather(const Rows& rows, std::span<const Index> chosen) override {
    const Rows copy = compact_rows(rows, std::ssize(chosen), Memory::host, [&](Index bytes) {
      gathered_.resize(std::max(gathered_.size(), bytes / sizeof(double)));
      return gathered_.data();
    });
    map_shares(copy, useful_threads(copy, 2, threads_), [&](const Rows& share, Index first) {
      for (const auto view : kViews) gather_view(rows.*view, chosen.data() + first, share.*view);
      return 0;
    });
    return copy;
  }

  Scan scan(const Rows& rows) override { return cpu::scan(rows, threads_); }

  WeightTotals weight_totals(const MatrixView& weights) override {
    const Rows rows{weights, {}, {}};
    WeightTotals totals;
    for (const WeightTotals& part : map_shares(rows, useful_threads(rows, 1, threads_), total_weights))
      totals.merge(part);
    return totals;
  }

  void start_steps(std::span<const double> coefficients) override {
    held_.assign(coefficients.begin(), coefficients.end());
  }

  void take_steps(const Rows& rows, const Batches& batches) override {
    cpu::take_steps(rows, batches, held_, threads_);
  }

  std::vector<double> finish_steps() override { return std::move(held_); }

  bool cholesky(Index order, std::span<double> h, std::span<double> b) override {
    return cholesky_on_host(order, h, b, threads_);
  }

 private:
  int threads_;
  std::vector<double> held_, gathered_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(int threads) { return std::make_unique<Cpu>(threads); }

}  // namespace linreg::cpu
