#include "models/ridge/folds.hpp"

#include "data/by_label.hpp"
#include "data/checks.hpp"
#include "data/labelled_rows.hpp"
#include "data/sparse_rows.hpp"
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

LocalFolds factor_local_ranges(LocalPasses& local, std::span<const Range> ranges, bool apart) {
  LocalFolds found;
  for (Index i = 0; i < std::ssize(ranges) && local.rows().count() > 0; ++i) {
    if (apart || i == 0) found.folds.items.emplace_back(i, RowFactor());
    const Index end = std::min(local.rows().count(), ranges[i].first + ranges[i].count - local.first_row());
    const SparseRows* const sparse = local.sparse();
    const Index height = sparse != nullptr ? local.rows().count() : local.block_rows();
    for (Index first = std::max(Index{0}, ranges[i].first - local.first_row()); first < end; first += height) {
      const Index count = std::min(height, end - first);
      found.add(local, sparse != nullptr ? sparse->slice({first, count}) : local.block(first, count));
    }
  }
  return found;
}

LocalFolds factor_local_labels(LocalPasses& local) {
  LocalFolds found;
  if (local.rows().count() == 0) return found;
  LabelledRows labelled(local);
  if (labelled.run_count() > kMostFolds) fail(ErrorCode::invalid_argument, "there are over ", kMostFolds, " folds");
  check_memory(workspace_of_folds(labelled.run_count(), 1, local.rows().columns()), local.rows());
  const Runs& runs = labelled.runs();
  const Index height = labelled.fetch_height();
  for (Index run = 0; run < labelled.run_count(); ++run) {
    found.folds.items.emplace_back(runs.labels[run], RowFactor());
    if (local.sparse() != nullptr) {
      found.add(local, labelled.fetch_sparse(labelled.places(run, run + 1)));
      continue;
    }
    for (Index at = runs.starts[run]; at < runs.starts[run + 1]; at += height)
      found.add(local, labelled.fetch({at, std::min(height, runs.starts[run + 1] - at)}));
  }
  return found;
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
  for (auto& [label, factor] : found.folds.items) factors.push_back(std::move(factor));
  return factors;
}

}  // namespace

std::vector<Range> consecutive_folds(Index n, Index folds) {
  if (folds < 2 || folds > std::min(n, kMostFolds))
    fail(ErrorCode::invalid_argument, "the number of folds must be from 2 to ", std::min(n, kMostFolds), ", not ",
         folds);
  std::vector<Range> ranges;
  for (Index i = 0; i < folds; ++i)
    ranges.push_back({n / folds * i + std::min(i, n % folds), n / folds + (i < n % folds ? 1 : 0)});
  return ranges;
}

std::vector<RowFactor> factor_ranges(RowPasses& passes, std::span<const Range> ranges, bool apart) {
  return to_list(passes, passes.ask<factor_local_ranges>(ranges, apart));
}

std::vector<RowFactor> factor_labels(RowPasses& passes) { return to_list(passes, passes.ask<factor_local_labels>()); }

Indices all_labels(RowPasses& passes) { return passes.ask<place_local_labels>(passes.rows().count()); }

std::span<const Responder> fold_passes() {
  static constexpr std::array<Responder, 3> kPasses{respond<factor_local_ranges>, respond<factor_local_labels>,
                                                    respond<place_local_labels>};
  return kPasses;
}

}  // namespace linreg
