#include "models/ridge/ridge.hpp"

#include <map>

#include "base/parallel.hpp"
#include "data/checks.hpp"
#include "data/factor_passes.hpp"
#include "models/ridge/dual.hpp"
#include "models/ridge/folds.hpp"
#include "models/ridge/primal.hpp"
#include "models/ridge/search.hpp"
#include "solve/row_space.hpp"
#include "solve/wide_fit.hpp"

namespace linreg {
namespace {

constexpr auto kCode = ErrorCode::invalid_argument;

void check_ridge(const Options& options, const RidgeOptions& ridge, Index targets) {
  if (options.ridge != 0) fail(kCode, "Options::ridge must be 0 where the penalty is to be chosen");
  if (ridge.validation < Validation::generalized || ridge.validation > Validation::none)
    fail(kCode, "the kind of validation is unknown");
  if (ridge.fold_labels.count > 0 && !has_folds(ridge))
    fail(kCode, "folds are given, but the validation is not k-fold");
  if (ridge.validation == Validation::none && std::ssize(ridge.penalties) != targets)
    fail(kCode, "without validation each target needs a penalty, but there are ", targets, " targets and ",
         ridge.penalties.size(), " penalties");
  if (ridge.validation == Validation::none && ridge.keep_path)
    fail(kCode, "without validation there is no path to keep");
  for (const double penalty : ridge.penalties) {
    check_options({.ridge = penalty});
    if (penalty == 0 && ridge.validation == Validation::leave_one_out)
      fail(kCode, "leave-one-out needs positive penalties");
  }
}

/// From the columns of [s X Y].
Rows rows_of(const DenseMatrix& table, Index targets) {
  const MatrixView all = table.view(table.memory());
  return {all.slice_cols(1, all.cols - 1 - targets), all.slice_cols(all.cols - targets, targets), all.slice_cols(0, 1)};
}

Indices fold_labels(RowPasses& passes, const RidgeOptions& ridge) {
  if (!has_folds(ridge)) return {};
  if (passes.is_labelled()) return all_labels(passes);
  Indices labels;
  for (const Range& fold : consecutive_folds(passes.rows().count(), ridge.folds))
    labels.insert(labels.end(), fold.count, fold.first);
  return labels;
}

/// With few rows, the rows are smaller than a factor. Each fold is fitted on a copy in which it has no weight.
RidgeResult search_on_rows(RowPasses& passes, const Options& options, const RidgeOptions& ridge,
                           const Indices& labels) {
  Search search(passes, &passes, options, ridge);
  if (!has_folds(ridge)) return search.finish();
  Backend& backend = passes.backend();
  const DenseMatrix all = passes.copy_rows(backend);
  const Vector weights = to_host(all.share(all.col(0)));
  std::map<Index, Indices> folds;
  for (Index i = 0; i < all.rows; ++i) {
    if (weights[i] > 0) folds[labels[i]].push_back(i);
  }
  check_folds(std::ssize(folds));
  backend.run(unified::Fill{all.col(0), 1, 1});
  for (const auto& [label, rows] : folds) {
    Vector training_weights = weights;
    training_weights(rows).setZero();
    const DenseMatrix held = lend(backend, training_weights);
    Rows training = rows_of(all, passes.rows().y.cols);
    training.weights.data = held.data;
    LocalPasses local(passes.local(), training);
    RowPasses rest(local);
    const DenseMatrix test = backend.allocate(std::ssize(rows), all.cols);
    backend.run(unified::Gather{all, test, Selected(backend, rows, weights(rows).cwiseSqrt())});
    search.add(search.score_fold(rest, test));
  }
  return search.finish();
}

/// A rotation of the columns changes no score, and leaves only as many of them as there are rows.
std::optional<RidgeResult> search_rotated(RowPasses& passes, const Options& options, const RidgeOptions& ridge,
                                          const Indices& labels) {
  constexpr double kMostCondition = 300;  // Scores err by its square times the roundoff.
  if (ridge.standardize || ridge.keep_path) return std::nullopt;
  const std::optional<RowSpace> space = RowSpace::of(passes, options);
  if (!space || !space->has_every_row() || space->condition() > kMostCondition) return std::nullopt;
  const DenseMatrix table = space->rotated();
  LocalPasses local(passes.local(), rows_of(table, passes.rows().y.cols));
  RowPasses rotated(local);
  RidgeResult found = search_on_rows(rotated, options, ridge, labels);
  std::optional<Result> best = space->solve(found.chosen);
  if (!best) return std::nullopt;
  static_cast<Result&>(found) = std::move(*best);
  return found;
}

/// The fold's rows of [1 X Y], as far as sums of squares can tell.
DenseMatrix as_rows(const RowFactor& fold) {
  Backend& backend = fold.r.backend();
  const Index m = fold.columns();
  Vector first_row(1 + m);
  first_row << 1, rounded(fold.mean);
  first_row *= std::sqrt(rounded(fold.weight));
  DenseMatrix rows = zeros(backend, 1 + m, 1 + m);
  backend.run(unified::Gather{lend(backend, first_row).transposed(), rows.block(0, 0, 1, 1 + m)});
  backend.run(unified::Gather{fold.r, rows.block(1, 1, m, m)});
  return rows;
}

/// A fold's decomposition gains less from the host's threads than from leaving them to other folds.
Index folds_side_by_side(const RowFactor& all, Index folds, const RidgeOptions& ridge, int threads) {
  constexpr double kLeastWorkForThreads = 3e4;
  const Index m = all.columns();
  const double work = std::pow(m, 3) + static_cast<double>(m * m * std::ssize(ridge.penalties));
  if (all.r.memory() == Memory::device || work < kLeastWorkForThreads) return 1;
  Index count = std::min<Index>(threads, folds);
  while (count > 1 && !fits_memory(4 * workspace_of_folds(folds, count, m))) count /= 2;
  return count;
}

/// Whether the rows' Gram matrix is the better one to decompose. Where least squares passes nearly through every
/// training row, the columns' one would leave residuals and leverages to cancel.
bool prefers_dual(RowPasses& passes, const RidgeOptions& ridge) {
  constexpr Index kMostRowsPerColumn = 4;  // Beyond this, copying the rows costs more than their Gram matrix.
  constexpr Index kColumnsPerSpareRow = 16;
  const Index d = passes.rows().x.cols;
  if (is_wide(passes.rows())) return true;
  if (ridge.validation == Validation::none || passes.rows().count() > kMostRowsPerColumn * d) return false;
  const Index n = passes.weight_totals().rows;
  const Index folds = passes.is_labelled() ? RidgeOptions().folds : std::max(Index{2}, ridge.folds);
  return n - (has_folds(ridge) ? n / folds : 0) <= d + 2 + d / kColumnsPerSpareRow;
}

/// Whether the SVD of a QR factor, which has more digits, costs next to nothing or is the only way.
bool needs_svd(const RowPasses& passes, const Options& options, const RidgeOptions& ridge) {
  constexpr Index kLeastOrder = 32;
  constexpr Index kLeastLongRow = 2048;
  constexpr Index kMostFusedColumns = 128;  // Up to here, one GPU kernel scores the SVD's path.
  const Rows& rows = passes.rows();
  if (ridge.keep_path || options.rank_tolerance > 0) return true;
  if (rows.y.cols >= kLeastOrder) return false;
  if (is_wide(rows)) return rows.count() < kLeastOrder && rows.x.cols < kLeastLongRow;
  const bool is_fused = passes.device() == DeviceKind::cuda && ridge.validation == Validation::leave_one_out;
  return rows.x.cols < (is_fused ? kMostFusedColumns + 1 : kLeastOrder);
}

/// By the smaller Gram matrix. Nothing if that might leave too few digits, and no fit if only that might.
std::optional<RidgeResult> search_by_gram(RowPasses& passes, const Options& options, const RidgeOptions& ridge) {
  constexpr std::size_t kMostSeparateFits =
      4;  // So many Cholesky factors of wide data cost less than its eigenvectors.
  if (needs_svd(passes, options, ridge)) return std::nullopt;
  if (ridge.standardize || std::ranges::count(ridge.penalties, 0.0) > 0 || !prefers_dual(passes, ridge))
    return is_wide(passes.rows()) ? std::nullopt : search_primal(passes, options, ridge);
  if (ridge.validation == Validation::none && places_of(ridge.penalties).size() <= kMostSeparateFits)
    return std::nullopt;
  std::optional<RidgeResult> found = search_dual(passes, options, ridge, fold_labels(passes, ridge));
  passes.count_reads(found ? 1 : 0);
  return found;
}

/// As a plain fit of wide data does, with all its digits.
std::optional<Result> fit_by_rows(RowPasses& passes, Options options, bool standardize,
                                  std::span<const double> penalties) {
  options.tolerance = 0;
  options.ridge = std::ranges::min(penalties);
  return standardize ? std::nullopt : fit_wide(passes, options, penalties);
}

/// By the ladder of a plain fit, which it climbs once for each penalty that there is.
Result fit_by_ladder(RowPasses& passes, const Options& options, const RidgeOptions& given) {
  if (std::optional<Result> fit = fit_by_rows(passes, options, given.standardize, given.penalties))
    return std::move(*fit);
  return Search(passes, &passes, options, given).finish();
}

/// Adds the fit at the chosen penalties, if it is missing.
RidgeResult with_fit(RowPasses& passes, const Options& options, bool standardize, RidgeResult found) {
  const RidgeOptions given{.penalties = found.chosen, .validation = Validation::none, .standardize = standardize};
  if (found.intercepts.empty()) {
    std::optional<RidgeResult> fit;
    if (!found.scores.empty() && !is_wide(passes.rows())) fit = search_primal(passes, options, given);
    static_cast<Result&>(found) = fit ? Result(std::move(*fit)) : fit_by_ladder(passes, options, given);
  }
  found.passes = std::max(passes.count(), Index{1});
  found.device = passes.device();
  return found;
}

}  // namespace

RidgeResult fit_ridge(const std::vector<RowFactor>& folds, Index features, RowPasses* rows, const Options& options,
                      const RidgeOptions& ridge) {
  const int threads = Lease::threads_of(options.device);
  const std::unique_ptr<Backend> host = make_host_backend(threads);
  const Index count = std::ssize(folds);
  // A fold's training rows are those before it and those after it, so all folds together take three merges each.
  std::vector<RowFactor> from(count + 1);
  for (Index i = count; i-- > 0;) (from[i] = from[i + 1]).merge(folds[i]);
  if (from[0].empty() && rows != nullptr) throw NoWeight();
  FactorPasses all(from[0], features, *host, rows);
  check_ridge(options, ridge, all.rows().y.cols);
  Search search(all, rows, options, ridge);
  if (!has_folds(ridge)) return search.finish();

  check_folds(std::ranges::count(folds, false, &RowFactor::empty));
  const Index side_by_side = folds_side_by_side(from[0], count, ridge, threads);
  const std::unique_ptr<Backend> one_thread = make_host_backend(1);  // It has no state, so threads may share it.
  RowFactor before;
  for (Index first = 0; first < count; first += side_by_side) {
    const Index together = std::min(side_by_side, count - first);
    std::vector<RowFactor> befores;
    for (Index i = first; i < first + together; ++i) {
      befores.push_back(before);
      if (i + 1 < count) before.merge(folds[i]);
    }
    std::vector<std::optional<FoldScore>> scored(together);
    for_each_part(static_cast<int>(together), [&](int part) {
      const Index i = first + part;
      if (folds[i].empty()) return;
      Backend& backend = together == 1 ? all.backend() : *one_thread;
      RowFactor others = std::exchange(from[i + 1], {}).held_by(backend);
      others.merge(befores[part].held_by(backend));
      FactorPasses training(std::move(others), features, together == 1 ? *host : *one_thread);
      scored[part] = search.score_fold(training, as_rows(folds[i].held_by(backend)));
    });
    for (const std::optional<FoldScore>& fold : scored) {
      if (fold) search.add(*fold);
    }
  }
  return search.finish();
}

RidgeResult fit_ridge(RowPasses& passes, const Options& options, const RidgeOptions& ridge) {
  const Rows& rows = passes.rows();
  check_ridge(options, ridge, rows.y.cols);
  std::optional<RidgeResult> quick = search_by_gram(passes, options, ridge);
  if (!quick && ridge.validation == Validation::none) quick = Scoreboard(ridge, ridge.penalties, {}, rows).choose();
  if (quick) return with_fit(passes, options, ridge.standardize, std::move(*quick));
  if (is_wide(rows)) {
    const Indices labels = fold_labels(passes, ridge);
    if (std::optional<RidgeResult> found = search_rotated(passes, options, ridge, labels)) return std::move(*found);
    RidgeResult found = search_on_rows(passes, options, ridge, labels);
    // That fit would differ from a plain one along relations that f32 has rounded.
    if (std::optional<Result> fit = fit_by_rows(passes, options, ridge.standardize, found.chosen))
      static_cast<Result&>(found) = std::move(*fit);
    return with_fit(passes, options, ridge.standardize, std::move(found));
  }
  // A factor of [X Y] would take memory in the square of the targets.
  constexpr Index kMostFactoredTargets = 1024;
  if (!has_folds(ridge) && !ridge.keep_path && rows.y.cols > std::max(rows.x.cols, kMostFactoredTargets))
    return Search(passes, &passes, options, ridge).finish();
  const bool labelled = passes.is_labelled() && has_folds(ridge);
  const bool consecutive = has_folds(ridge) && !labelled;
  const std::vector<Range> ranges =
      consecutive ? consecutive_folds(rows.count(), ridge.folds) : std::vector<Range>{{0, rows.count()}};
  check_memory(workspace_of_folds(std::ssize(ranges), 1, rows.columns()), rows);
  return fit_ridge(labelled ? factor_labels(passes) : factor_ranges(passes, ranges, true), rows.x.cols, &passes,
                   options, ridge);
}

}  // namespace linreg
