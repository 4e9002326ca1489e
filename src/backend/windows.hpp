// What Backend::fit_windows is asked. window_fit-inl.hpp has the method.
#pragma once

#include <linreg/groups.hpp>

#include <bit>
#include <span>

#include "backend/dense_matrix.hpp"
#include "backend/small_fit.hpp"

namespace linreg {

/// Some successive windows, which share at least half of their rows.
struct Stretch {
  Index first, end;  ///< The rows of the first window.
  Index count;
  Index record;  ///< The number of the first window among those of the request.
};

/// From the first window of a stretch to its last, the end moves by less than this many rows. Longer stretches would
/// spread the cost of their shared rows further, and their sums would outgrow the second cache.
inline constexpr Index kLongestStretch = 32;

/// The status of a window whose rank or accuracy is in doubt. The rest of its record is unspecified.
inline constexpr double kUnsolved = -1;

struct WindowRequest {
  SmallFit fit;                ///< Its tolerances do not count.
  Index start_step, end_step;  ///< From one window of a stretch to the next.
  DenseMatrix tolerances;      ///< For each column of X, as SmallFit::tolerance.
  std::span<const Stretch> stretches{};
  bool extended = false;  ///< Whether to work in double-double arithmetic.

  [[nodiscard]] Index windows() const { return stretches.back().record + stretches.back().count; }
};

/// A request as the kernels take it, with the layout of their memory.
struct WindowJob {
  /// It leaves `nodes` to the backend.
  WindowJob(const Rows& given, const WindowRequest& request, const MatrixRef& answer)
      : rows(given),
        fit(request.fit),
        start_step(request.start_step),
        end_step(request.end_step),
        tolerances(request.tolerances.data),
        records(answer),
        parts(request.extended ? 2 : 1),
        sums_size(static_cast<int>(2 * rows.columns() + parts * gram_entries(fit))),
        // The tree then takes no more memory than the rows do in f64.
        leaf(std::max<Index>(kLongestStretch,
                             std::bit_ceil(static_cast<std::size_t>(2 * gram_entries(fit) / rows.columns())))) {
    Index longest = 0;
    for (const Stretch& stretch : request.stretches) {
      longest = std::max(longest, stretch.end - stretch.first);
      most_windows = std::max(most_windows, static_cast<int>(stretch.count));
    }
    while (longest >= 2 * leaf && leaf << levels <= longest) ++levels;
  }

  /// Of the Gram matrix of Z, the triangle of the predictors, and for each target its products with them and itself.
  static constexpr Index gram_entries(const SmallFit& fit) {
    return (fit.d + Index{2}) * (fit.d + 1) / 2 + (fit.d + Index{2}) * fit.k;
  }
  /// Past this many, which 254 columns have, the sums of one stretch would take over 100 MB.
  static constexpr Index kMostGramEntries = Index{1} << 15;

  /// Node i of a level has the sums of the i-th run of `leaf << level` rows. The levels lie one after another.
  [[nodiscard]] constexpr Index nodes_at(int level) const { return rows.count() / leaf >> level; }
  [[nodiscard]] constexpr Index nodes_below(int level) const {
    Index count = 0;
    for (int lower = 0; lower < level; ++lower) count += nodes_at(lower);
    return count;
  }
  /// The values that each lane needs for itself.
  [[nodiscard]] constexpr Index scratch_size() const {
    return (3 + 3 * Index{parts}) * rows.columns() + fit.record_size() + (2 + Index{most_windows}) * sums_size;
  }

  Rows rows;
  SmallFit fit;
  Index start_step, end_step;
  const double* tolerances;
  MatrixRef records;
  int parts;      ///< The doubles in a number.
  int sums_size;  ///< The doubles in the sums of some rows.
  Index leaf;
  int levels = 0;
  int most_windows = 1;  ///< In a stretch.
  double* nodes = nullptr;
};

}  // namespace linreg
