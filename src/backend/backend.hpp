// The cut between the algorithms and the hardware. A backend owns matrices, does algebra on them, and sums things over
// rows. It knows nothing of solvers.
#pragma once

#include <linreg/device.hpp>

#include <string>
#include <vector>

#include "backend/projection.hpp"
#include "backend/requests.hpp"

namespace linreg {

class SparseMatrix;
struct CallFlags;
struct Conclusion;
struct Demeaning;
struct LevelSumsRequest;
struct PathErrors;
struct RidgePath;
struct SmallFit;
struct UnifiedKernel;
struct WindowRequest;

enum class Transpose { no, yes };

/// All matrices and rows that a backend is given lie in its memory. Its work is queued, and runs in order. Only `wait`
/// and the functions that return values to the host wait for it. One thread uses a GPU's backend at a time; the
/// host's has no state, and threads may share it.
class Backend {
 public:
  explicit Backend(Memory memory) : memory_(memory) {}
  virtual ~Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;

  [[nodiscard]] Memory memory() const { return memory_; }
  [[nodiscard]] virtual std::string description() const = 0;

  // Matrices.

  /// Column-major, with no gaps and unspecified values.
  virtual DenseMatrix allocate(Index rows, Index cols) = 0;
  /// From host memory, which may be reused at once. The host's own backend only borrows it.
  virtual DenseMatrix upload(const MatrixRef& from) = 0;
  /// To a column-major matrix in host memory, which can be read after the next `wait`. The host's own backend may
  /// return the same elements.
  virtual DenseMatrix download(const DenseMatrix& from) = 0;
  virtual void wait() = 0;

  /// The same values as a matrix of this backend, with no copy if they lie in its memory already.
  DenseMatrix hold(const DenseMatrix& matrix) {
    if (matrix.empty() || matrix.memory() == memory_) return {matrix, matrix.storage(), this};
    if (memory_ == Memory::device) return upload(matrix);
    const DenseMatrix copy = matrix.backend().download(matrix);
    matrix.backend().wait();
    return {copy, copy.storage(), this};
  }

  // Algebra, under the names of BLAS and LAPACK. No matrix is empty. U is upper triangular, with zeros below.

  /// C <- alpha A B + beta C, where alpha is 1 or -1 and beta is 0 or 1.
  virtual void gemm(double alpha, const MatrixRef& a, const MatrixRef& b, double beta, const MatrixRef& c) = 0;
  /// C <- A^T A, on and below the diagonal of a column-major C. The rest of C is unspecified.
  virtual void syrk(const MatrixRef& a, const MatrixRef& c) = 0;
  /// x <- U x, or U^T x.
  virtual void trmv(const MatrixRef& u, Transpose transpose, const MatrixRef& x) = 0;
  /// X <- X U^-1, for a column-major X.
  virtual void trsm(const MatrixRef& x, const MatrixRef& u) = 0;
  /// U^-1.
  virtual DenseMatrix trtri(const MatrixRef& u) = 0;
  /// Cholesky: overwrites a symmetric H, given in full, and returns those elements as U, where U^T U = H. If H is not
  /// positive definite, the diagonal of U is NaN, and so is all that is solved with it. That it is not NaN promises
  /// nothing of H's condition.
  virtual MatrixRef potrf(const MatrixRef& h) = 0;
  /// B <- (U^T U)^-1 B, for a column-major B.
  virtual void potrs(const MatrixRef& u, const MatrixRef& b) = 0;
  /// R of the Householder QR factorisation of a column-major A with no more columns than rows. It may overwrite A.
  virtual DenseMatrix geqrf(const MatrixRef& a) = 0;
  /// Overwrites a symmetric matrix, given in full, with its eigenvectors. The eigenvalues ascend, and their errors are
  /// relative to the largest.
  virtual void syevd(const MatrixRef& a, const MatrixRef& values) = 0;
  /// One-sided Jacobi SVD (Demmel and Veselić, 1992): rotates pairs of columns of A until all are orthogonal, to a
  /// share of their own lengths, and applies the same rotations to V. It waits for each sweep.
  virtual void gesvj(const MatrixRef& a, const MatrixRef& v) = 0;
  /// Scaling, gathering and the other steps of O(d^2) that have no name in BLAS.
  virtual void run(const UnifiedKernel& kernel) = 0;

  // Passes over rows. Sums are taken in f64, in blocks, and in a fixed order. Dense `coefficients` have a packed column
  // of p values for each target, the intercept first.

  virtual DenseMatrix gram(const Rows& rows, const GramRequest& request) = 0;
  /// How many times the usual error the sums of `gram` may have, for so many columns.
  [[nodiscard]] virtual double gram_error(Index /*columns*/) const { return 1; }
  [[nodiscard]] virtual GramRates gram_rates() const = 0;

  /// A column of p + 2 values for each target y: [1 X]^T S y, then y^T S y, then the number of rows with weight in
  /// which the frame leaves y not zero. That number is NaN if y is not finite in any row. X and the weights have been
  /// checked.
  virtual DenseMatrix cross_products(const Rows& rows, const CrossRequest& request) = 0;

  /// A column of p + 2 values for each target: with r = [1 X] c - y, it has [1 X]^T S r, then r^T S r, then the sum of
  /// the weights. Without y, r = [1 X] c. A negative weight makes r^T S r NaN.
  virtual DenseMatrix gradient(const Rows& rows, const MatrixRef& coefficients) = 0;
  /// z^T S r for each term's column z and combination r, in compensated arithmetic: a column of high parts, and one of
  /// low parts. `frame` is checked and has no shift.
  virtual DenseMatrix exact_gradient(const Rows& rows, const Frame& frame, const Combinations& residuals) = 0;
  /// For each combination, among the rows that have weight. A row allows the sum of `allowances` times the magnitudes
  /// of its values, over the terms. Residuals are compensated, and `frame` is as above.
  virtual std::vector<WorstRow> worst_rows(const Rows& rows, const Frame& frame, const Combinations& residuals,
                                           std::span<const double> allowances) = 0;
  /// Mini-batch descent, which updates `coefficients`.
  virtual void take_steps(const Rows& rows, const Batches& batches, const MatrixRef& coefficients) = 0;
  /// Writes [1 X] c. Returns whether all that it wrote is finite.
  virtual bool predict(const MatrixView& x, const MatrixRef& coefficients, const OutputView& out) = 0;
  /// The same, but it raises the flag of a queued call instead.
  virtual void queue_predict(const MatrixView& x, const MatrixRef& coefficients, const OutputView& out,
                             CallFlags* flags) = 0;
  virtual void conclude(const Conclusion& conclusion) = 0;

  /// Returns whether all residuals were finite, and all that it wrote fits the type of `out`.
  virtual bool write_rows(const Rows& rows, const Projection& projection, const RowOutput& output,
                          const OutputView& out) = 0;
  /// The middle of the sandwich estimator: for each target in turn, the sum of (q score)^T (q score), a square of which
  /// the lower triangle counts. See `robust_score`.
  virtual DenseMatrix robust_meat(const Rows& rows, const Projection& projection, int leverage_power) = 0;
  /// A column for each run of rows: the sum of q s r for each target, and then that of the weights. `cuts` are where
  /// each run starts, and then the end.
  virtual DenseMatrix run_scores(const Rows& rows, const Projection& projection, std::span<const Index> cuts) = 0;
  /// A row for each row: q s r for each target in turn, and then each target's r times the root of s.
  virtual DenseMatrix row_scores(const Rows& rows, const Projection& projection) = 0;
  /// Row i of the answer is the sum of rows i to i + `span` - 1 of a column-major matrix, which has at least so many.
  virtual DenseMatrix moving_sums(const MatrixRef& values, Index span) = 0;
  virtual LeftOutErrors leave_one_out(const Rows& rows, const Projection& projection) = 0;
  virtual PathErrors score_path(const Rows& rows, const RidgePath& path) = 0;

  /// Writes the record of each easy group, and lists the others. Groups start at `cuts`, less the first of those. The
  /// cuts may also lie on the host.
  virtual std::vector<Index> fit_groups(const Rows& rows, const Labels& cuts, const SmallFit& fit,
                                        const OutputView& records) = 0;
  /// A column for each window, with its record. The rows have been checked. See windows.hpp.
  virtual DenseMatrix fit_windows(const Rows& rows, const WindowRequest& request) = 0;

  /// Writes each demeaned row of [X Y] to a column of the packed `out`. This and the next are in demeaning.hpp.
  virtual void demean(const Rows& rows, const Demeaning& demeaning, const MatrixRef& out) = 0;
  virtual DenseMatrix level_sums(const Rows& rows, const Demeaning& demeaning, const LevelSumsRequest& request) = 0;

  virtual Scan scan(const Rows& rows) = 0;
  virtual WeightTotals weight_totals(const MatrixView& weights) = 0;

  /// The passes over a sparse X. No other function here takes one. Throws Error for a bad offset or index.
  virtual std::shared_ptr<SparseMatrix> open_sparse(const MatrixView& x) = 0;

  // Choosing rows.

  /// The chosen rows of a view, as f64.
  virtual void sample(const MatrixView& view, std::span<const Index> chosen, const MatrixRef& to) = 0;
  /// The chosen rows, in their own types. `chosen` may also lie on the host.
  virtual RowsCopy gather(const Rows& rows, const Labels& chosen) = 0;
  /// A stable sort by label.
  virtual Runs find_runs(const Labels& labels) = 0;

 private:
  Memory memory_;
};

inline Memory DenseMatrix::memory() const { return backend_ == nullptr ? Memory::host : backend_->memory(); }

}  // namespace linreg
