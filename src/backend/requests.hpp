// What the passes over rows are asked, and what they answer. Those that project rows are in projection.hpp.
#pragma once

#include <limits>
#include <span>

#include "backend/dense_matrix.hpp"
#include "backend/frame.hpp"

namespace linreg {

/// The least precision in which the products of a Gram pass may be formed. TF32 has the range of f32, and 11 bits.
enum class Precision { f64, f32, tf32 };

/// Below f64, a value that is not zero is raised to at least this, so that no square underflows. A column of zeros can
/// then be told from one of tiny values.
inline constexpr double kLeastNarrowed = 0x1p-60;

/// What lower precision gains a backend. Times count the multiply-adds that its Gram pass does in f64 meanwhile.
struct GramRates {
  Precision precision = Precision::f64;  ///< That of the fastest Gram pass that is worth having.
  double speedup = 1;                    ///< Of its products.
  double narrowing = 0;                  ///< The time to prepare one value for them.
  double reading = 0;                    ///< The time in which a gradient pass reads one value.
};

/// Asks for the first `leading` columns of the Gram matrix G = Z^T S Z, and for its diagonal. The answer has m rows and
/// `leading` + 1 columns, the diagonal last. Entries above the diagonal of G are unspecified.
struct GramRequest {
  Frame frame{0};
  Index leading = 1;  ///< 1, p or m.
  /// Empty, or a column of m shifts that replace the frame's. The host need not know them yet.
  DenseMatrix shift{};
  /// Empty, or an upper triangular R of order `leading`. The leading columns of Z are then multiplied by R^-1.
  DenseMatrix whitener{};
  /// Below f64, `leading` is p, there is no whitener, and the frame is unchecked and must bring the values near 1.
  Precision precision = Precision::f64;

  auto tie() { return std::tie(frame, leading, shift, whitener, precision); }
};

/// Asks for the products of [1 X] with the targets, in a frame that the host need not know.
struct CrossRequest {
  DenseMatrix frame;  ///< A column of the m scales, and one of the m shifts.
  double weight_scale = 1;

  auto tie() { return std::tie(frame, weight_scale); }
};

/// Sparse linear combinations of the columns of Z: r_i is the sum of the terms from starts[i] to starts[i + 1].
struct Combinations {
  std::vector<Index> starts{0};
  std::vector<Index> columns;
  std::vector<DoubleDouble> coefficients;

  [[nodiscard]] Index count() const { return std::ssize(starts) - 1; }
  auto tie() { return std::tie(starts, columns, coefficients); }
};

/// The row in which a combination's residual is the largest multiple of what is allowed there.
struct WorstRow {
  double excess = 0;  ///< That multiple. If it is not above 1, it may be given as 0, and the row is unspecified.
  Index row = 0;

  auto tie() { return std::tie(excess, row); }
  void merge(const WorstRow& other) {
    if (other.excess > excess) *this = other;
  }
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

/// Integers in host or device memory, with their owner if they have one.
struct IndexArray {
  Labels values{};
  std::shared_ptr<void> storage{};

  static IndexArray on_host(std::span<const Index> borrowed) { return {{borrowed.data(), std::ssize(borrowed)}}; }
  [[nodiscard]] bool empty() const { return values.count == 0; }
  [[nodiscard]] Labels slice(Range range) const { return {values.data + range.first, range.count, values.memory}; }
};

/// Rows in the order of their labels. A run is the rows of one label, which keep their own order.
struct Runs {
  std::vector<Index> labels;  ///< Ascending.
  std::vector<Index> starts;  ///< Where in `order` each run begins, and then the end.
  IndexArray order;           ///< The rows' numbers, where the labels lay. Empty if the rows are in order already.
  IndexArray device_starts;   ///< `starts` again, if they were found on a GPU.
};

/// A copy of some rows, with its owner.
struct RowsCopy : Rows {
  std::shared_ptr<void> storage{};
};

}  // namespace linreg
