#include "solve/moments.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace linreg {
namespace {

/// The median of this many rows is typically within a sixth of a standard deviation of the true one.
constexpr Index kSampleRows = 63;
/// Each new shift gains 16 digits on the last, so this many can cross the whole range of f64.
constexpr int kMostPasses = 24;

/// Spread by the golden ratio, so that no period in the data can hide from them.
Indices sample_rows(Index n) {
  Indices rows = first_indices(std::min(n, kSampleRows));
  if (n <= kSampleRows) return rows;
  for (Index& row : rows) {
    const double turns = (static_cast<double>(row) + 0.5) * std::numbers::phi;
    row = static_cast<Index>((turns - std::floor(turns)) * static_cast<double>(n));
  }
  return rows;
}

/// Shifts each column by its median in a sample of the rows that carry weight. A median is one of the column's own
/// values, so a constant column becomes exactly zero.
void choose_shift(Passes& passes, Frame& frame) {
  const Indices rows = sample_rows(passes.rows().count());
  const std::vector<double> values = passes.sample(rows);
  const Eigen::Map<const Matrix> sample(values.data(), std::ssize(rows), passes.rows().columns());
  if (!sample.allFinite()) return;  // The pass will find it too, and report it.
  const double light = 1e-3 * sample.col(0).maxCoeff();
  std::vector<double> heavy;
  for (Index j = 1; j < sample.cols(); ++j) {
    heavy.clear();
    for (Index i = 0; i < sample.rows(); ++i) {
      if (sample(i, 0) > std::max(light, 0.0)) heavy.push_back(sample(i, j));
    }
    if (heavy.empty()) return;
    const auto middle = heavy.begin() + std::ssize(heavy) / 2;
    std::nth_element(heavy.begin(), middle, heavy.end());
    frame.shift[j] = *middle;
  }
}

bool within(double value, double bound) { return value >= 1 / bound && value <= bound; }

/// Whether nothing overflowed, and whatever underflowed was too small to matter. NaN fails it, and so does a column
/// of zeros, which the sums cannot tell from one of tiny values.
bool in_range(const Moments& moments) {
  const auto fits = [&](Index j) { return within(moments.typical(j), 0x1p200); };
  return within(moments.weight, 0x1p100) && std::ranges::all_of(first_indices(moments.size.size()), fits);
}

/// The power of two that brings `largest` near 1, unless it is near enough already.
double scale_for(double largest, double near_enough) {
  if (largest == 0 || within(largest, near_enough)) return 1;
  return std::ldexp(1.0, std::clamp(-std::ilogb(largest), -1000, 1000));
}

/// Scans the data and scales the frame to suit it. Returns whether any scale changed.
bool rescale(Passes& passes, Frame& frame) {
  const std::vector<double> largest = passes.scan();
  frame.checked = true;
  frame.weight_scale = scale_for(largest[0], 0x1p32);
  bool changed = frame.weight_scale != 1;
  for (std::size_t j = 1; j < largest.size(); ++j) {
    frame.scale[j] = scale_for(largest[j], 0x1p64);
    frame.shift[j] *= frame.scale[j];
    changed = changed || frame.scale[j] != 1;
  }
  return changed;
}

/// Moves the shift of each column whose centre is over two standard deviations away, since centring its sums would
/// cancel digits. That takes very uneven weights. Returns whether any moved.
bool reshift(Moments& moments) {
  bool moved = false;
  for (Index j = 0; j < moments.offset.size(); ++j) {
    double& shift = moments.frame.shift[j + 1];
    const double centre = rounded(moments.centre(j));
    if (centre == shift || std::abs(moments.offset[j]) * std::sqrt(moments.weight) <= 2 * moments.norm[j]) continue;
    shift = centre;
    moved = true;
  }
  return moved;
}

void read_columns(const Eigen::Map<const RowMatrix>& sums, Moments& moments) {
  const Index count = sums.cols() - 1;
  moments.weight = sums(0, 0);
  moments.offset = moments.norm = moments.size = Vector::Zero(count);
  for (Index j = 0; j < count; ++j) {
    if (moments.intercept) moments.offset[j] = sums(0, j + 1) / moments.weight;
    const double squares = sums(sums.rows() - 1, j + 1) - moments.offset[j] * sums(0, j + 1);
    const double centre = rounded(moments.centre(j));
    moments.norm[j] = squares < 0 ? 0 : std::sqrt(squares);
    moments.size[j] = std::sqrt(moments.norm[j] * moments.norm[j] + moments.weight * centre * centre);
  }
}

}  // namespace

Matrix centred_gram(const Eigen::Map<const RowMatrix>& sums, bool intercept) {
  const Index d = sums.rows() - 2;
  const auto totals = sums.row(0).segment(1, d);
  Matrix gram(d, d);
  for (Index j = 0; j < d; ++j) {
    const double offset = intercept ? totals[j] / sums(0, 0) : 0.0;
    gram.col(j).tail(d - j) = (sums.row(j + 1).segment(j + 1, d - j) - offset * totals.tail(d - j)).transpose();
  }
  gram.triangularView<Eigen::StrictlyUpper>() = gram.transpose();
  return gram;
}

Moments measure(Passes& passes, bool intercept, Detail detail) {
  const Rows& rows = passes.rows();
  const Index d = rows.x.cols + (detail == Detail::everything ? rows.y.cols : 0);
  const Index k = rows.columns() - 1 - d;
  const Index leading = detail == Detail::columns ? 1 : 1 + d;
  Moments moments{Frame(rows.columns()), d, intercept};
  moments.roundoff *= passes.gram_error();
  if (intercept) choose_shift(passes, moments.frame);

  for (int pass = 1;; ++pass) {
    const std::vector<double> values = passes.gram({moments.frame, leading});
    const Eigen::Map<const RowMatrix> sums(values.data(), leading + 1, rows.columns());
    read_columns(sums, moments);
    if (!moments.frame.checked && !in_range(moments)) {
      if (rescale(passes, moments.frame) || !moments.size.allFinite()) continue;
    }
    if (pass < kMostPasses && reshift(moments)) continue;
    if (detail != Detail::columns) {
      moments.gram = centred_gram(sums, intercept);
      moments.cross = sums.block(1, d + 1, d, k) - moments.offset.head(d) * sums.row(0).tail(k);
    }
    return moments;
  }
}

}  // namespace linreg
