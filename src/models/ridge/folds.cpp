#include "models/ridge/folds.hpp"

#include "backend/ridge_path.hpp"
#include "data/checks.hpp"
#include "data/labelled_rows.hpp"
#include "data/sparse_rows.hpp"
#include "models/ridge/primal.hpp"
#include "solve/factor_rows.hpp"

namespace linreg {
namespace {

/// One rank's answer.
struct LocalFolds {
  ByLabel<RowFactor> folds;
  Index reads = 0;  // The most that any rows took.

  auto tie() { return std::tie(folds, reads); }
  void merge(const LocalFolds& other) {
    folds.merge(other.folds);
    reads = std::max(reads, other.reads);
  }

  /// Adds rows in the backend's memory to the last fold.
  void add(LocalPasses& whole, const Rows& part) {
    LocalPasses local(whole, part);
    RowPasses passes(local);
    try {
      folds.items.back().second.merge(factor_rows(passes));
    } catch (const Error& error) {
      if (error.code() == ErrorCode::invalid_data) whole.scan();  // For the row's number in the whole.
      throw;
    }
    reads = std::max({reads, passes.count(), Index{1}});
  }
};

/// Calls `visit(label, part)` with the rows here of each fold that is `wanted`, a part at a time, in the backend's
/// memory. The folds are the `ranges`, or the labels if there are none. `workspace` is as `check_memory` takes it, for
/// a number of labels.
void for_each_fold(LocalPasses& local, std::span<const Range> ranges, const std::function<double(Index)>& workspace,
                   const std::function<void(Index, const Rows&)>& visit, std::optional<Index> wanted = {}) {
  if (local.rows().count() == 0) return;
  for (Index i = 0; i < std::ssize(ranges); ++i) {
    if (wanted.value_or(i) != i) continue;
    const Index end = std::min(local.rows().count(), ranges[i].first + ranges[i].count - local.first_row());
    const SparseRows* const sparse = local.sparse();
    const Index height = sparse != nullptr ? local.rows().count() : local.block_rows();
    for (Index first = std::max(Index{0}, ranges[i].first - local.first_row()); first < end; first += height) {
      const Index count = std::min(height, end - first);
      visit(i, sparse != nullptr ? sparse->slice({first, count}) : local.block(first, count));
    }
  }
  if (!ranges.empty()) return;
  LabelledRows labelled(local);
  if (labelled.run_count() > kMostFolds) fail(ErrorCode::invalid_argument, "there are over ", kMostFolds, " folds");
  check_memory(workspace(labelled.run_count()), local.rows());
  const Runs& runs = labelled.runs();
  const Index height = labelled.fetch_height();
  for (Index run = 0; run < labelled.run_count(); ++run) {
    if (wanted.value_or(runs.labels[run]) != runs.labels[run]) continue;
    if (local.sparse() != nullptr) {
      visit(runs.labels[run], labelled.fetch_sparse(labelled.places(run, run + 1)));
      continue;
    }
    for (Index at = runs.starts[run]; at < runs.starts[run + 1]; at += height)
      visit(runs.labels[run], labelled.fetch({at, std::min(height, runs.starts[run + 1] - at)}));
  }
}

/// The value of a label that is the last so far, or follows it.
template <class T>
T& last_of(ByLabel<T>& values, Index label) {
  if (values.items.empty() || values.items.back().first != label) values.items.emplace_back(label, T());
  return values.items.back().second;
}

LocalFolds factor_local_folds(LocalPasses& local, std::span<const Range> ranges, bool apart) {
  LocalFolds found;
  const auto workspace = [&](Index folds) { return workspace_of_folds(folds, 1, local.rows().columns()); };
  if (!apart) last_of(found.folds, 0);
  for_each_fold(local, ranges, workspace, [&](Index label, const Rows& part) {
    last_of(found.folds, apart ? label : 0);
    found.add(local, part);
  });
  return found;
}

ByLabel<DenseMatrix> sum_local_folds(LocalPasses& local, std::span<const Range> ranges, const GramRequest& request) {
  ByLabel<DenseMatrix> sums;
  const auto workspace = [&](Index folds) { return workspace_of_fold_sums(folds, local.rows()); };
  for_each_fold(local, ranges, workspace, [&](Index label, const Rows& part) {
    merge_answers(last_of(sums, label), LocalPasses(local, part).gram(request));
  });
  return sums;
}

LeftOutErrors local_fold_residuals(LocalPasses& local, std::span<const Range> ranges, Index label,
                                   const Projection& projection) {
  LeftOutErrors all;
  for_each_fold(
      local, ranges, [](Index /*folds*/) { return 0.0; },
      [&](Index /*label*/, const Rows& part) { all.merge(LocalPasses(local, part).leave_one_out(projection)); }, label);
  return all;
}

/// The labels of all `n` rows. Those that are not here are zero.
Indices place_local_labels(LocalPasses& local, Index n) {
  Indices all(n);
  std::ranges::copy(copy_to_host(local.labels(), local.lease()), all.begin() + local.first_row());
  return all;
}

std::vector<RowFactor> to_list(RowPasses& passes, LocalFolds&& found) {
  passes.count_reads(found.reads);
  std::vector<RowFactor> factors;
  factors.reserve(found.folds.items.size());
  for (auto& [label, factor] : found.folds.items) factors.push_back(std::move(factor));
  return factors;
}

}  // namespace

std::vector<Range> consecutive_folds(Index n, Index folds) {
  if (folds < 2 || folds > std::min(n, kMostFolds))
    fail(ErrorCode::invalid_argument, "the number of folds must be from 2 to ", std::min(n, kMostFolds), ", not ",
         folds);
  std::vector<Range> ranges;
  ranges.reserve(folds);
  for (Index i = 0; i < folds; ++i)
    ranges.push_back({n / folds * i + std::min(i, n % folds), n / folds + (i < n % folds ? 1 : 0)});
  return ranges;
}

std::vector<RowFactor> factor_ranges(RowPasses& passes, std::span<const Range> ranges, bool apart) {
  return to_list(passes, passes.ask<factor_local_folds>(ranges, apart));
}

std::vector<RowFactor> factor_labels(RowPasses& passes) { return factor_ranges(passes, {}, true); }

ByLabel<DenseMatrix> sum_folds(RowPasses& passes, std::span<const Range> ranges, const GramRequest& request) {
  passes.count_reads(1);
  return passes.ask<sum_local_folds>(ranges, request);
}

// With leverages of zero, the errors of leaving a row out are its residuals.
std::vector<double> fold_residuals(RowPasses& passes, std::span<const Range> ranges, Index label, const Frame& frame,
                                   const DenseMatrix& models) {
  Backend& backend = passes.backend();
  const Index k = passes.rows().y.cols;
  const Projection projection{frame, k, zeros(backend, models.rows, 1), zeros(backend, 1, models.cols / k), models};
  return passes.ask<local_fold_residuals>(ranges, label, projection).sums;
}

Indices all_labels(RowPasses& passes) { return passes.ask<place_local_labels>(passes.rows().count()); }

std::span<const Responder> fold_passes() {
  static constexpr std::array<Responder, 5> kPasses{respond<factor_local_folds>, respond<sum_local_folds>,
                                                    respond<local_fold_residuals>, respond<place_local_labels>,
                                                    respond<score_local_path>};
  return kPasses;
}

}  // namespace linreg
