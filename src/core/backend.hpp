// The cut between the algorithms and the hardware. A backend sums things over rows and knows nothing of solvers.
//
// Columns are numbered as in Z = [1 X Y], which has m = 1 + d + k of them. The first p = 1 + d are the predictors.
#pragma once

#include <linreg/device.hpp>
#include <linreg/matrix_view.hpp>

#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/pair.hpp"

namespace linreg {

/// Rows of a problem. `y` and `weights` have no columns where they are absent.
struct Rows {
  MatrixView x, y, weights;

  [[nodiscard]] constexpr Index count() const { return x.rows; }
  [[nodiscard]] constexpr Index predictors() const { return 1 + x.cols; }
  [[nodiscard]] constexpr Index columns() const { return 1 + x.cols + y.cols; }
  [[nodiscard]] constexpr bool weighted() const { return weights.cols > 0; }
  [[nodiscard]] Rows slice(Index first, Index rows) const {
    const auto part = [&](const MatrixView& view) { return view.cols > 0 ? view.slice_rows(first, rows) : view; };
    return {part(x), part(y), part(weights)};
  }
};

/// How a pass sees the data: column j as z * scale[j] - shift[j], and a weight as s * weight_scale.
/// Scales are powers of two, so they round nothing. Column 0 always has scale 1 and shift 0.
struct Frame {
  explicit Frame(Index columns) : scale(columns, 1.0), shift(columns, 0.0) {}

  std::vector<double> scale, shift;
  double weight_scale = 1.0;
  /// The data is known to be finite, so rows of weight zero are skipped: they might overflow in this frame.
  /// Until then they are multiplied by zero, which lets a NaN in them show.
  bool checked = false;
};

/// Asks for the first `leading` rows of G = Z^T S Z, and its diagonal.
/// The answer is `leading` + 1 rows of m values, the diagonal last. Entries below the diagonal are unspecified.
struct GramRequest {
  const Frame& frame;
  Index leading;  ///< 1 or p.
  /// Empty, or an upper triangular R, p x p and row-major: the predictors are multiplied by R^-1, by substitution.
  std::span<const double> whitener{};
};

/// Sparse linear combinations of the columns of Z: r_i is the sum of the terms from starts[i] to starts[i + 1].
struct Combinations {
  std::vector<Index> starts{0};
  std::vector<Index> columns;
  std::vector<Pair> coefficients;

  [[nodiscard]] Index count() const { return std::ssize(starts) - 1; }
};

struct Scan {
  static constexpr Index kClean = std::numeric_limits<Index>::max();

  /// The largest magnitude in each column, over rows of positive weight. Entry 0 is the largest weight.
  std::vector<double> largest;
  /// row * m + column of the first value that is not finite. Column 0 stands for the weight, which is also bad
  /// when it is negative.
  Index first_bad = kClean;
};

/// One descent update from a batch: c <- c - rate * Z^T S r for each target, after w <- w - decay * w.
struct Step {
  double rate;
  double decay;
  bool intercept;  ///< If false, b stays as it is.

  /// The new value of coefficient `c` of predictor `j`, whose entry of Z^T S r is `product`.
  [[nodiscard]] LINREG_HOST_DEVICE double apply(Index j, double c, double product) const {
    if (j == 0) return intercept ? c - rate * product : c;
    return c - (rate * product + decay * c);
  }
};

/// Dense `coefficients` are p values for each target, the intercept first. All rows lie in the backend's memory.
/// Sums are taken in f64, in blocks, and in a fixed order. One thread uses a backend at a time.
class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual std::string description() const = 0;

  virtual std::vector<double> gram(const Rows& rows, const GramRequest& request) = 0;
  /// How many times the usual error the sums of `gram` may have, for so many columns.
  [[nodiscard]] virtual double gram_error(Index /*columns*/) const { return 1; }

  /// For each target, with r = [1 X] c - y, p + 2 values: [1 X]^T S r, then r^T S r, then the sum of the weights.
  /// Without y, r = [1 X] c. A negative weight makes r^T S r NaN.
  virtual std::vector<double> gradient(const Rows& rows, std::span<const double> coefficients) = 0;

  /// z^T S r for each term's column z and combination r, in compensated arithmetic.
  /// `frame` is checked and has no shift.
  virtual std::vector<Pair> exact_gradient(const Rows& rows, const Frame& frame, const Combinations& residuals) = 0;

  /// Writes [1 X] c. Returns whether all that it wrote is finite.
  virtual bool predict(const MatrixView& x, std::span<const double> coefficients, const OutputView& out) = 0;

  virtual Scan scan(const Rows& rows) = 0;

  /// Mini-batch steps work on coefficients that the backend holds. A step is queued, and waits for nothing.
  virtual void start_steps(std::span<const double> coefficients) = 0;
  virtual void step(const Rows& batch, const Step& update) = 0;
  virtual std::vector<double> finish_steps() = 0;

  /// Overwrites the upper triangle of H with U, where U^T U = H, and B with H^-1 B. Both are column-major with
  /// `order` rows. Returns false if H is not positive definite; true does not promise that it is.
  virtual bool cholesky(Index order, std::span<double> h, std::span<double> b) = 0;
};

/// A backend with memory of its own.
class Gpu : public Backend {
 public:
  [[nodiscard]] virtual int index() const = 0;

  /// How many of the `wanted` bytes `arena` can have.
  virtual Index room(Index wanted) = 0;
  /// Device memory for rows, which stays valid until this or `rest` is called.
  virtual void* arena(Index bytes) = 0;
  /// Ends a call: lets the stream finish, and gives back large allocations.
  virtual void rest() noexcept = 0;
  /// Copies between views of one type and shape, of which one is on the host and one on the device.
  virtual void copy(const MatrixView& from, const OutputView& to, int threads) = 0;
  /// Has the next pass call `uploads` once its kernels are queued. They go on a stream of their own, beside those
  /// kernels, and are complete when that pass returns.
  virtual void meanwhile(std::function<void()> uploads) = 0;
  /// The chosen rows of a view on the device, column after column.
  virtual std::vector<double> sample(const MatrixView& view, std::span<const Index> rows) = 0;
  /// Waits for all that was queued on the stream.
  virtual void wait() = 0;
};

/// What the CUDA module offers.
class CudaModule {
 public:
  /// Where memory can be read: a GPU's index (managed and pinned memory included), or -1; and whether on the host.
  struct Access {
    int gpu;
    bool host;
  };

  virtual ~CudaModule() = default;
  [[nodiscard]] virtual Access access(const void* pointer) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Gpu> open(int index, void* stream, Index memory_limit) const = 0;
};

/// The module's one exported symbol. It returns null unless it was built from the same version as the library.
using CudaEntryPoint = const CudaModule*(const char* version);
inline constexpr const char* kCudaEntryPoint = "linreg_cuda_module";

}  // namespace linreg
