#include "solve/moments.hpp"

#include <algorithm>
#include <cmath>

#include "backend/accuracy.hpp"

namespace linreg {
namespace {

/// Each new shift gains 16 digits on the last, so this many can cross the whole range of f64.
constexpr int kMostPasses = 24;

/// Whether nothing overflowed, and whatever underflowed was too small to matter. NaN fails it, and so does a column
/// of zeros, which the sums cannot tell from one of tiny values.
bool in_range(const Moments& moments) {
  const auto fits = [&](Index j) { return is_within(moments.typical(j), kMagnitudeRange); };
  return is_within(moments.weight, kWeightRange) && std::ranges::all_of(first_indices(moments.size.size()), fits);
}

/// Weights and columns this near to 1 are well inside their ranges, and keep the scale of 1 that the fastest kernels
/// need.
constexpr double kUnscaledWeightRange = 0x1p32;
constexpr double kUnscaledRange = 0x1p64;

/// The power of two that brings `largest` near 1, unless it is near enough already.
double scale_for(double largest, double near_enough) {
  return is_within(largest, near_enough) ? 1 : unit_scale(largest);
}

/// Scans the data and scales the frame to suit it. Returns whether any scale changed.
bool rescale(Passes& passes, Frame& frame) {
  const std::vector<double> largest = passes.scan();
  frame.checked = true;
  frame.weight_scale = scale_for(largest[0], kUnscaledWeightRange);
  bool changed = frame.weight_scale != 1;
  for (std::size_t j = 1; j < largest.size(); ++j) {
    frame.scale[j] = scale_for(largest[j], kUnscaledRange);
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

/// From unified::ColumnMoments.
void read_columns(const MatrixRef& found, bool has_shifts, Moments& moments) {
  const Index count = found.rows - 1;
  moments.weight = found(0, 2);
  moments.offset = map_of(found).col(1).tail(count);
  moments.norm = map_of(found).col(2).tail(count);
  moments.size.resize(count);
  for (Index j = 0; j < count; ++j) {
    if (has_shifts) moments.frame.shift[j + 1] = found(j + 1, 0);
    const double centre = rounded(moments.centre(j));
    moments.size[j] = std::sqrt(moments.norm[j] * moments.norm[j] + moments.weight * centre * centre);
  }
}

/// So many rows show what an ordinary one weighs.
constexpr Index kRowsForWeight = 15;

/// The median of those that are positive, or 0.
double ordinary_weight(const MatrixRef& sample) {
  std::vector<double> weights = to_vector(map_of(sample));
  std::erase(weights, 0.0);
  std::ranges::sort(weights);
  return weights.empty() ? 0 : weights[(weights.size() - 1) / 2];
}

}  // namespace

void Moments::resize_targets(Index count) {
  for (Vector* member : {&offset, &norm, &size}) member->conservativeResizeLike(Vector::Zero(features + count));
  frame.scale.resize(1 + features + count, 1.0);
  frame.shift.resize(1 + features + count);
  sums = {};
  cross = {};
}

void read_sums(DenseMatrix sums, const DenseMatrix& shift, Detail detail, Moments& moments) {
  Backend& backend = sums.backend();
  const Index d = moments.features;
  const Index targets = sums.rows - 1 - d;
  moments.sums = GramSums(std::move(sums), moments.intercept, shift);
  DenseMatrix cross;
  if (detail == Detail::gram) {
    cross = backend.allocate(d, targets);
    moments.sums.centre({}, {}, d, cross);
    cross = backend.download(cross);
  }
  read_columns(fetch(moments.sums.column_moments()), !shift.empty(), moments);
  moments.cross = map_of(cross);
}

DenseMatrix sample_weights(Passes& passes) {
  if (!passes.rows().weighted() || !passes.has_rows()) return {};
  const DenseMatrix sample = passes.sample(spread_rows(passes.rows().count(), kRowsForWeight), passes.backend());
  return passes.backend().download(sample.share(sample.col(0)));
}

void note_ordinary_weight(const MatrixRef& some_weights, Index rows, Moments& moments) {
  if (const double ordinary = ordinary_weight(some_weights) * moments.frame.weight_scale; ordinary > 0)
    moments.peak_excess = excess_of_peaks(moments.weight / static_cast<double>(rows), ordinary);
}

Moments measure(Passes& passes, bool intercept, Detail detail) {
  return measure(passes, intercept, detail, [&](const GramRequest& request) { return passes.gram(request); });
}

Moments measure(Passes& passes, bool intercept, Detail detail,
                const std::function<DenseMatrix(const GramRequest&)>& gram) {
  const Rows& rows = passes.rows();
  const Index d = rows.x.cols + (detail == Detail::everything ? rows.y.cols : 0);
  const Index leading = detail == Detail::columns ? 1 : 1 + d;
  Moments moments{Frame(rows.columns()), d, intercept};
  moments.roundoff *= passes.gram_error();
  const DenseMatrix some_weights = detail == Detail::gram ? sample_weights(passes) : DenseMatrix();

  for (int pass = 1;; ++pass) {
    // The first shifts are found on the backend, and reach the host with the sums.
    const DenseMatrix shift = pass == 1 && intercept ? passes.typical_row() : DenseMatrix();
    moments.sums = {};
    read_sums(gram({moments.frame, leading, shift}), shift, detail, moments);
    if (!moments.frame.checked && !in_range(moments)) {
      if (rescale(passes, moments.frame) || !moments.size.allFinite()) continue;
    }
    if (pass < kMostPasses && reshift(moments)) continue;
    note_ordinary_weight(some_weights, rows.count(), moments);
    return moments;
  }
}

}  // namespace linreg
