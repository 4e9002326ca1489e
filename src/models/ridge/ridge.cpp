#include "models/ridge/ridge.hpp"

#include <map>

#include "base/parallel.hpp"
#include "data/checks.hpp"
#include "data/factor_passes.hpp"
#include "models/ridge/folds.hpp"
#include "models/ridge/search.hpp"
#include "solve/row_space.hpp"

namespace linreg {
namespace {

constexpr auto kCode = ErrorCode::invalid_argument;

void check_ridge(const Options& options, const RidgeOptions& ridge) {
  if (options.ridge != 0) fail(kCode, "Options::ridge must be 0 where the penalty is to be chosen");
  if (ridge.validation < Validation::generalized || ridge.validation > Validation::leave_one_out)
    fail(kCode, "the kind of validation is unknown");
  if (ridge.fold_labels.count > 0 && ridge.validation != Validation::k_fold)
    fail(kCode, "folds are given, but the validation is not k-fold");
  for (const double penalty : ridge.penalties) {
    check_options({.ridge = penalty});
    if (penalty == 0 && ridge.validation == Validation::leave_one_out)
      fail(kCode, "leave-one-out needs positive penalties");
  }
}

void check_folds(Index with_weight) {
  if (with_weight < 2)
    fail(ErrorCode::invalid_data, "k-fold validation needs two folds that have weight, and there is ", with_weight);
}

/// From the columns of [s X Y].
Rows rows_of(const DenseMatrix& table, Index targets) {
  const MatrixView all = table.view(table.memory());
  return {all.slice_cols(1, all.cols - 1 - targets), all.slice_cols(all.cols - targets, targets), all.slice_cols(0, 1)};
}

Indices fold_labels(RowPasses& passes, const RidgeOptions& ridge) {
  if (ridge.validation != Validation::k_fold) return {};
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
  if (ridge.validation != Validation::k_fold) return search.finish();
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

}  // namespace

RidgeResult fit_ridge(const std::vector<RowFactor>& folds, Index features, RowPasses* rows, const Options& options,
                      const RidgeOptions& ridge) {
  check_ridge(options, ridge);
  const int threads = Lease::threads_of(options.device);
  const std::unique_ptr<Backend> host = make_host_backend(threads);
  const Index count = std::ssize(folds);
  // A fold's training rows are those before it and those after it, so all folds together take three merges each.
  std::vector<RowFactor> from(count + 1);
  for (Index i = count; i-- > 0;) (from[i] = from[i + 1]).merge(folds[i]);
  if (from[0].empty() && rows != nullptr) throw NoWeight();
  FactorPasses all(from[0], features, *host, rows);
  Search search(all, rows, options, ridge);
  if (ridge.validation != Validation::k_fold) return search.finish();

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
  check_ridge(options, ridge);
  const Rows& rows = passes.rows();
  if (is_wide(rows)) {
    const Indices labels = fold_labels(passes, ridge);
    std::optional<RidgeResult> found = search_rotated(passes, options, ridge, labels);
    return found ? std::move(*found) : search_on_rows(passes, options, ridge, labels);
  }
  const bool labelled = passes.is_labelled() && ridge.validation == Validation::k_fold;
  const bool consecutive = ridge.validation == Validation::k_fold && !labelled;
  const std::vector<Range> ranges =
      consecutive ? consecutive_folds(rows.count(), ridge.folds) : std::vector<Range>{{0, rows.count()}};
  check_memory(workspace_of_folds(std::ssize(ranges), 1, rows.columns()), rows);
  return fit_ridge(labelled ? factor_labels(passes) : factor_ranges(passes, ranges, true), rows.x.cols, &passes,
                   options, ridge);
}

}  // namespace linreg
