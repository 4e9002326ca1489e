#include "cpu/backend.hpp"

#include <cstring>

#include "backend/algebra.hpp"
#include "backend/ridge_path.hpp"
#include "base/errors.hpp"
#include "base/huge_pages.hpp"
#include "base/parallel.hpp"
#include "cpu/demean.hpp"
#include "cpu/dots.hpp"
#include "cpu/eigenvectors.hpp"
#include "cpu/factorizations.hpp"
#include "cpu/jacobi.hpp"
#include "cpu/passes.hpp"
#include "cpu/series.hpp"
#include "cpu/sparse_passes.hpp"

namespace linreg::cpu {
namespace {

/// Up to this many multiplications, a plain loop is done before the kernels have packed their panels.
constexpr Index kMostUnpacked = 1024;

WeightTotals total_weights(const Rows& rows, Index /*first*/) {
  // One logarithm serves for as many weights as can be multiplied safely.
  WeightTotals totals;
  double product = 1;
  for (Index i = 0; i < rows.count(); ++i) {
    const double weight = element(rows.x, i, 0);
    if (!(weight > 0)) continue;
    ++totals.rows;
    const double next = product * weight;
    const bool safe = std::isnormal(next);
    if (!safe) totals.log_weights += std::log(product);
    product = safe ? next : weight;
  }
  totals.log_weights += std::log(product);
  return totals;
}

OutputView on_host(const MatrixRef& matrix) { return matrix.view(Memory::host); }
std::span<double> span_of_packed(const MatrixRef& matrix) {
  return {matrix.data, static_cast<std::size_t>(matrix.size())};
}
std::span<const Index> span_of_labels(const Labels& labels) {
  return {labels.data, static_cast<std::size_t>(labels.count)};
}

class Cpu final : public Backend {
 public:
  explicit Cpu(int threads) : Backend(Memory::host), threads_(threads) {}

  [[nodiscard]] std::string description() const override {
    return join(threads_, threads_ == 1 ? " thread, " : " threads, ", instruction_set());
  }

  DenseMatrix allocate(Index rows, Index cols) override {
    std::shared_ptr<double[]> storage = cpu::allocate(rows * cols);
    const MatrixRef elements = column_major_ref(storage.get(), rows, cols);
    return {elements, std::move(storage), this};
  }
  DenseMatrix upload(const MatrixRef& from) override { return {from, nullptr, this}; }
  DenseMatrix download(const DenseMatrix& from) override { return from.row_stride == 1 ? from : copy_of(from); }
  void wait() override {}

  void gemm(double alpha, const MatrixRef& a, const MatrixRef& b, double beta, const MatrixRef& c) override {
    if (beta == 0) run(unified::Fill{c, 0, 0});
    if (suits_dots(a, b, c)) return add_dots(alpha, a, b, c, threads_);
    if (c.size() * a.cols > kMostUnpacked)
      return cpu::gemm(alpha, on_host(a), on_host(b), on_host(c), Part::all, threads_);
    for (Index j = 0; j < c.cols; ++j) {
      for (Index l = 0; l < a.cols; ++l) {
        const double factor = alpha * b(l, j);
        for (Index i = 0; i < c.rows; ++i) c(i, j) += a(i, l) * factor;
      }
    }
  }

  void syrk(const MatrixRef& a, const MatrixRef& c) override {
    run(unified::Fill{c, 0, 0});
    cpu::gemm(1, on_host(a.transposed()), on_host(a), on_host(c), Part::triangle, threads_);
  }

  void trmv(const MatrixRef& u, Transpose transpose, const MatrixRef& x) override {
    // Each column of U is read once, in an order that lets x be overwritten.
    const auto column = [&](Index j, Index count) { return Vector::Map(&u(0, j), count); };
    const auto head = [&](Index count) { return Vector::Map(x.data, count); };
    for (Index j = 0; j < u.cols && transpose == Transpose::no; ++j) {
      head(j) += x[j] * column(j, j);
      x[j] *= u(j, j);
    }
    for (Index j = u.cols; j-- > 0 && transpose == Transpose::yes;) x[j] = column(j, j + 1).dot(head(j + 1));
  }

  void trsm(const MatrixRef& x, const MatrixRef& u) override { cpu::trsm(on_host(x), on_host(u), Part::all, threads_); }
  DenseMatrix trtri(const MatrixRef& u) override { return own(cpu::inverse_of_upper(linreg::map_of(u), threads_)); }

  MatrixRef potrf(const MatrixRef& h) override {
    auto u = linreg::map_of(h);
    if (!cholesky_on_host(h.rows, span_of_packed(h), {}, threads_)) u.diagonal().setConstant(kUnknown);
    u.triangularView<Eigen::StrictlyLower>().setZero();
    return h;
  }

  void potrs(const MatrixRef& u, const MatrixRef& b) override {
    auto solutions = linreg::map_of(b);
    if (std::isnan(u(0, 0))) {
      solutions.setConstant(kUnknown);  // Substitution would pass over zeros.
    } else {
      solve_normal(linreg::map_of(u), solutions, threads_);
    }
  }

  DenseMatrix geqrf(const MatrixRef& a) override { return own(cpu::qr_triangle(linreg::map_of(a), threads_)); }
  void syevd(const MatrixRef& a, const MatrixRef& values) override {
    cpu::syevd(on_host(a), span_of_packed(values), threads_);
  }
  void gesvj(const MatrixRef& a, const MatrixRef& v) override { cpu::gesvj(on_host(a), on_host(v), threads_); }
  void run(const UnifiedKernel& kernel) override { cpu::run(kernel, threads_); }

  DenseMatrix gram(const Rows& rows, const GramRequest& request) override {
    DenseMatrix answer = zeros(*this, rows.columns(), request.leading + 1);
    cpu::gram(rows, request, answer.data, threads_);
    return answer;
  }

  // Vectors hold twice as many f32. A core reads a value from memory in the time of 15 to 30 multiply-adds.
  [[nodiscard]] GramRates gram_rates() const override { return {Precision::f32, 2, 10, 24}; }

  DenseMatrix cross_products(const Rows& rows, const CrossRequest& request) override {
    return adopt(cpu::cross_products(rows, request, threads_), rows.predictors() + 2, rows.y.cols, this);
  }

  DenseMatrix gradient(const Rows& rows, const MatrixRef& coefficients) override {
    return adopt(cpu::gradient(rows, span_of_packed(coefficients), threads_), rows.predictors() + 2, coefficients.cols,
                 this);
  }

  DenseMatrix exact_gradient(const Rows& rows, const Frame& frame, const Combinations& residuals) override {
    const DoubleDoubles sums = cpu::exact_gradient(rows, frame, residuals, threads_);
    DenseMatrix answer = allocate(std::ssize(sums), 2);
    for (Index i = 0; i < answer.rows; ++i) {
      answer(i, 0) = sums[i].high;
      answer(i, 1) = sums[i].low;
    }
    return answer;
  }

  std::vector<WorstRow> worst_rows(const Rows& rows, const Frame& frame, const Combinations& residuals,
                                   std::span<const double> allowances) override {
    return cpu::worst_rows(rows, frame, residuals, allowances, threads_);
  }

  void take_steps(const Rows& rows, const Batches& batches, const MatrixRef& coefficients) override {
    cpu::take_steps(rows, batches, span_of_packed(coefficients), threads_);
  }

  bool predict(const MatrixView& x, const MatrixRef& coefficients, const OutputView& out) override {
    return cpu::predict(x, span_of_packed(coefficients), out, threads_);
  }

  void queue_predict(const MatrixView& x, const MatrixRef& coefficients, const OutputView& out,
                     CallFlags* flags) override {
    if (!predict(x, coefficients, out)) flags->raise(QueuedStatus::overflow);
  }

  void conclude(const Conclusion& conclusion) override {
    const int cause = conclusion(0, 1);
    // The status may be an int32_t of C or Fortran.
    if (cause != 0) std::memcpy(conclusion.status, &cause, sizeof cause);
  }

  bool write_rows(const Rows& rows, const Projection& projection, const RowOutput& output,
                  const OutputView& out) override {
    return cpu::write_rows(rows, projection, output, out, threads_);
  }

  DenseMatrix robust_meat(const Rows& rows, const Projection& projection, int leverage_power) override {
    return adopt(cpu::robust_meat(rows, projection, leverage_power, threads_), projection.width(),
                 projection.targets * projection.width(), this);
  }

  DenseMatrix run_scores(const Rows& rows, const Projection& projection, std::span<const Index> cuts) override {
    DenseMatrix sums = zeros(*this, projection.targets * projection.width() + 1, std::ssize(cuts) - 1);
    cpu::run_scores(rows, projection, cuts, sums, threads_);
    return sums;
  }

  DenseMatrix row_scores(const Rows& rows, const Projection& projection) override {
    DenseMatrix scores = allocate(rows.count(), projection.targets * (projection.width() + 1));
    cpu::row_scores(rows, projection, scores, threads_);
    return scores;
  }

  DenseMatrix moving_sums(const MatrixRef& values, Index span) override {
    DenseMatrix sums = allocate(values.rows - span + 1, values.cols);
    cpu::moving_sums(values, sums);
    return sums;
  }

  LeftOutErrors leave_one_out(const Rows& rows, const Projection& projection) override {
    return cpu::leave_one_out(rows, projection, threads_);
  }

  PathErrors score_path(const Rows& rows, const RidgePath& path) override {
    return cpu::score_path(rows, path, threads_);
  }

  std::vector<Index> fit_groups(const Rows& rows, const Labels& cuts, const SmallFit& fit,
                                const OutputView& records) override {
    return cpu::fit_groups(rows, span_of_labels(cuts), fit, records, threads_);
  }

  DenseMatrix fit_windows(const Rows& rows, const WindowRequest& request) override {
    DenseMatrix records = allocate(request.fit.record_size(), request.windows());
    cpu::fit_windows(rows, request, records, threads_);
    return records;
  }

  void demean(const Rows& rows, const Demeaning& demeaning, const MatrixRef& out) override {
    cpu::demean(rows, demeaning, out.data, threads_);
  }
  DenseMatrix level_sums(const Rows& rows, const Demeaning& demeaning, const LevelSumsRequest& request) override {
    return cpu::level_sums(rows, demeaning, request, *this, threads_);
  }

  Scan scan(const Rows& rows) override { return cpu::scan(rows, threads_); }

  WeightTotals weight_totals(const MatrixView& weights) override {
    const Rows rows{weights, {}, {}};
    WeightTotals totals;
    for (const WeightTotals& part : map_shares(rows, useful_threads(rows, 1, threads_), total_weights))
      totals.merge(part);
    return totals;
  }

  std::shared_ptr<SparseMatrix> open_sparse(const MatrixView& x) override {
    return cpu::open_sparse(*this, x, threads_);
  }

  void sample(const MatrixView& view, std::span<const Index> chosen, const MatrixRef& to) override {
    cpu::sample(view, chosen, to, threads_);
  }
  RowsCopy gather(const Rows& rows, const Labels& chosen) override {
    return cpu::gather(rows, span_of_labels(chosen), threads_);
  }
  Runs find_runs(const Labels& labels) override { return cpu::find_runs(span_of_labels(labels)); }

 private:
  DenseMatrix own(Matrix values) { return linreg::upload(*this, std::move(values)); }

  int threads_;
};

}  // namespace

std::shared_ptr<double[]> allocate(Index count) {
  std::shared_ptr<double[]> storage = std::make_shared_for_overwrite<double[]>(count);
  advise_huge_pages(storage.get(), count * sizeof(double));
  return storage;
}

std::unique_ptr<Backend> make_backend(int threads) { return std::make_unique<Cpu>(threads); }

}  // namespace linreg::cpu
