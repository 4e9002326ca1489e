// The host's SparseMatrix: it prepares the lines for each pass, and holds the passes that only copy or look.
#include "backend/algebra.hpp"
#include "cpu/sparse_passes.hpp"

namespace linreg::cpu {
namespace {

/// Up to this many chosen rows are looked up in the columns of CSC. More are worth a copy by rows.
constexpr Index kMostSearchedRows = 512;
/// From this many rows for each column on, a factor from precise sums costs less than whitening the expanded rows.
constexpr Index kLeastRowsForFactor = 4;

class HostSparse final : public SparseMatrix {
 public:
  HostSparse(Backend& host, const MatrixView& x, int threads) : host_(host), x_(x, threads) {}

  [[nodiscard]] Index entries() const override { return x_.entries(); }

  MatrixView by_rows() override {
    x_.prepare_csr();
    return x_.view();
  }

  RowsCopy gather(const Labels& chosen) override {
    x_.prepare_csr();
    return x_.gather(std::span(chosen.data, chosen.count));
  }

  void expand(const Labels& chosen, Index first, const MatrixRef& to) override {
    chosen.count > kMostSearchedRows ? x_.prepare_csr() : x_.prepare_rows();
    host_.run(unified::Fill{to.row_stride == 1 ? to : to.transposed(), 0, 0});
    const Lines x(x_.view());
    if (x.format == Format::csr) {
      for (Index i = 0; i < to.rows; ++i) {
        const Index row = chosen.count > 0 ? chosen.data[i] : first + i;
        for (Index entry = x.start(row); entry < x.start(row + 1); ++entry) {
          double& cell = to(i, x.index(entry));
          cell = x.add(cell, x.value(entry));
        }
      }
      return;
    }
    for (Index j = 0; j < to.cols; ++j) {
      const auto copy_rows = [&](Index top, Index count, Index place) {
        for (Index entry = lower_bound(x, j, top); entry < x.start(j + 1) && x.index(entry) < top + count; ++entry)
          to(place + x.index(entry) - top, j) = x.value(entry);
      };
      if (chosen.count == 0) copy_rows(first, to.rows, 0);
      for (Index i = 0; i < chosen.count; ++i) copy_rows(chosen.data[i], 1, i);
    }
  }

  DenseMatrix gram(const Rows& rows, const Frame& frame, Index leading) override {
    x_.prepare_rows();
    DenseMatrix answer = zeros(host_, rows.columns(), leading + 1);
    cpu::gram(x_, rows, frame, answer);
    return answer;
  }

  DenseMatrix factor(const Rows& rows, const Frame& frame) override {
    if (rows.count() < kLeastRowsForFactor * rows.columns()) return {};
    x_.prepare_rows();
    const DenseMatrix r = host_.allocate(rows.columns(), rows.columns());
    return cpu::factor(x_, rows, frame, r) ? r : DenseMatrix();
  }

  DenseMatrix gradient(const Rows& rows, const MatrixRef& coefficients) override {
    x_.prepare_products();
    return adopt(cpu::gradient(x_, rows, coefficients), coefficients.rows + 2, coefficients.cols, &host_);
  }

  bool predict(const MatrixRef& coefficients, const OutputView& out) override {
    x_.prepare_products();
    return cpu::predict(x_, coefficients, out);
  }

  DenseMatrix exact_gradient(const Rows& rows, const Frame& frame, const Combinations& residuals) override {
    x_.prepare_rows();
    const DoubleDoubles sums = cpu::exact_gradient(x_, rows, frame, residuals);
    DenseMatrix answer = host_.allocate(std::ssize(sums), 2);
    for (Index i = 0; i < answer.rows; ++i) {
      answer(i, 0) = sums[i].high;
      answer(i, 1) = sums[i].low;
    }
    return answer;
  }

  std::optional<std::vector<WorstRow>> worst_rows(const Rows& rows, const Frame& frame, const Combinations& residuals,
                                                  std::span<const double> allowances) override {
    x_.prepare_rows();
    return cpu::worst_rows(x_, rows, frame, residuals, allowances);
  }

  Scan scan(const Rows& rows) override {
    x_.prepare_rows();
    Scan all;
    const auto work = [&](Range share) { return scan_share(rows, share); };
    for (const Scan& part : x_.map_shares(static_cast<double>(rows.columns()), work)) all.merge(part);
    return all;
  }

 private:
  [[nodiscard]] Scan scan_share(const Rows& rows, Range share) const {
    const Index m = rows.columns();
    Scan found{std::vector<double>(m, 0.0)};
    x_.for_each_row(share, [&](Index row, std::span<const Entry> entries) {
      const double s = rows.weighted() ? element(rows.weights, row, 0) : 1;
      if (rows.leaves_out(s)) return;
      const auto look = [&](Index j, double value) {
        if (!std::isfinite(value)) found.first_bad = std::min(found.first_bad, row * m + j);
        if (s > 0) found.largest[j] = std::max(found.largest[j], std::abs(value));
      };
      look(0, s < 0 ? kUnknown : s);
      for (const auto [column, value] : entries) look(1 + column, value);
      for (Index t = 0; t < rows.y.cols; ++t) look(rows.predictors() + t, element(rows.y, row, t));
    });
    return found;
  }

  Backend& host_;
  SparseLines x_;
};

}  // namespace

std::shared_ptr<SparseMatrix> open_sparse(Backend& host, const MatrixView& x, int threads) {
  return std::make_shared<HostSparse>(host, x, threads);
}

}  // namespace linreg::cpu
