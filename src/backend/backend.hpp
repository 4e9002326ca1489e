// The cut between the algorithms and the hardware. A backend sums things over rows and knows nothing of solvers.
#pragma once

#include <linreg/device.hpp>
#include <linreg/matrix_view.hpp>

#include <algorithm>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "backend/small_fit.hpp"

namespace linreg {

/// Asks for the first `leading` rows of G = Z^T S Z, and its diagonal.
/// The answer is `leading` + 1 rows of m values, the diagonal last. Entries below the diagonal are unspecified.
struct GramRequest {
  Frame frame{0};
  Index leading = 1;  ///< 1, p or m.
  /// Empty, or an upper triangular R, row-major, of that order: the leading columns are multiplied by R^-1, by
  /// substitution.
  std::vector<double> whitener{};

  auto tie() { return std::tie(frame, leading, whitener); }
};

/// Sparse linear combinations of the columns of Z: r_i is the sum of the terms from starts[i] to starts[i + 1].
struct Combinations {
  std::vector<Index> starts{0};
  std::vector<Index> columns;
  std::vector<DoubleDouble> coefficients;

  [[nodiscard]] Index count() const { return std::ssize(starts) - 1; }
  auto tie() { return std::tie(starts, columns, coefficients); }
};

struct Scan {
  static constexpr Index kClean = std::numeric_limits<Index>::max();

  /// The largest magnitude in each column, over rows of positive weight. Entry 0 is the largest weight.
  std::vector<double> largest;
  /// row * m + column of the first value that is not finite. Column 0 stands for the weight, which is also bad
  /// when it is negative.
  Index first_bad = kClean;

  auto tie() { return std::tie(largest, first_bad); }
  void merge(const Scan& other) {
    largest.resize(std::max(largest.size(), other.largest.size()));
    for (std::size_t j = 0; j < other.largest.size(); ++j) largest[j] = std::max(largest[j], other.largest[j]);
    first_bad = std::min(first_bad, other.first_bad);
  }
};

/// The number of positive weights, and the sum of their logarithms.
struct WeightTotals {
  Index rows = 0;
  double log_weights = 0;

  auto tie() { return std::tie(rows, log_weights); }
  void merge(const WeightTotals& other) {
    rows += other.rows;
    log_weights += other.log_weights;
  }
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

  /// Updates dense coefficients from the sums of Backend::gradient.
  void apply_all(std::span<double> c, std::span<const double> sums, Index p) const {
    const Step step = *this;  // A copy, which no store can change, lets the loop be vectorised.
    for (; !c.empty(); c = c.subspan(p), sums = sums.subspan(p + 2)) {
      c[0] = step.apply(0, c[0], sums[0]);
      for (Index j = 1; j < p; ++j) c[j] = step.apply(j, c[j], sums[j]);
    }
  }
};

struct Range {
  Index first = 0;
  Index count = 0;

  auto tie() { return std::tie(first, count); }
};

/// A step for each batch in `order`.
struct Batches {
  Index size;
  std::span<const Index> order;
  Step step;

  /// A batch's rows among `n`, and its step. The last may be short, and then decays in proportion.
  [[nodiscard]] std::pair<Range, Step> at(Index batch, Index n) const {
    const Range rows{batch * size, std::min(size, n - batch * size)};
    return {rows,
            {step.rate, step.decay * static_cast<double>(rows.count) / static_cast<double>(size), step.intercept}};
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
  virtual std::vector<DoubleDouble> exact_gradient(const Rows& rows, const Frame& frame,
                                                   const Combinations& residuals) = 0;

  /// Writes [1 X] c. Returns whether all that it wrote is finite.
  virtual bool predict(const MatrixView& x, std::span<const double> coefficients, const OutputView& out) = 0;

  /// `out` is for the sinks that write. `cuts` are for Sink::runs: where each run starts, and then the end. A run's
  /// sums are followed by that of its weights.
  virtual Projected project(const Rows& rows, const Projection& projection, const MatrixView& out,
                            std::span<const Index> cuts) = 0;

  /// Writes the record of each easy group, and lists the others. Groups start at `cuts`, less the first of those.
  virtual std::vector<Index> fit_groups(const Rows& rows, std::span<const Index> cuts, const SmallFit& fit,
                                        const OutputView& records) = 0;

  /// A copy of the chosen rows, which stays valid until the next.
  virtual Rows gather(const Rows& rows, std::span<const Index> chosen) = 0;

  virtual Scan scan(const Rows& rows) = 0;
  virtual WeightTotals weight_totals(const MatrixView& weights) = 0;

  /// Mini-batch steps work on coefficients that the backend holds. Steps are queued, and wait for nothing.
  virtual void start_steps(std::span<const double> coefficients) = 0;
  virtual void take_steps(const Rows& rows, const Batches& batches) = 0;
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
  virtual Index available_bytes(Index wanted) = 0;
  /// Device memory for rows, which stays valid until this or `rest` is called.
  virtual void* arena(Index bytes) = 0;
  /// How many doubles a buffer whose size is a free choice should hold at most.
  [[nodiscard]] virtual Index scratch_values() const = 0;
  /// Device memory for the caller to keep.
  virtual std::shared_ptr<void> allocate(Index bytes) = 0;
  /// Copies rows from the host to the chosen rows of a row-major f64 view on the device.
  virtual void scatter(std::span<const double> rows, std::span<const Index> chosen, const OutputView& to) = 0;
  /// Ends a call: lets the stream finish, and gives back large allocations.
  virtual void finish_and_trim() noexcept = 0;
  /// Copies between views of one type and shape, of which one is on the host and one on the device.
  virtual void copy(const MatrixView& from, const OutputView& to, int threads) = 0;
  /// Has the next pass call `uploads` once its kernels are queued. They go on a stream of their own, beside those
  /// kernels, and are complete when that pass returns.
  virtual void overlap_upload(std::function<void()> uploads) = 0;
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
