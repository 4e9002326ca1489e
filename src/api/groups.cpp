#include "models/groups/groups.hpp"

#include "data/checks.hpp"

namespace linreg {
namespace {

Runs runs_of_offsets(Indices offsets, Index n) {
  if (offsets.front() != 0 || offsets.back() != n)
    fail(ErrorCode::invalid_argument, "the offsets must run from 0 to ", n, ", not from ", offsets.front(), " to ",
         offsets.back());
  if (const auto fall = std::ranges::is_sorted_until(offsets); fall != offsets.end())
    fail(ErrorCode::invalid_argument, "offset ", fall - offsets.begin(), " is below the one before it");
  Runs runs;
  runs.labels = first_indices(std::ssize(offsets) - 1);
  runs.starts = std::move(offsets);
  return runs;
}

}  // namespace

GroupFits fit_groups(const MatrixView& x, const MatrixView& y, const GroupOptions& groups, const Options& options) {
  return guarded([&] {
    const Rows rows = checked_problem(x, y, options);
    check_dense(rows.x, "fit_groups");
    const bool by_offsets = groups.offsets.count != 0;
    if (options.team != nullptr)
      fail(ErrorCode::invalid_argument, "fit_groups is not collective: each rank fits its own groups");
    if (groups.memory != Memory::host && groups.memory != Memory::device)
      fail(ErrorCode::invalid_argument, "the result has an unknown memory kind");
    if (by_offsets == (groups.labels.count != 0))
      fail(ErrorCode::invalid_argument, "give the groups either by labels or by offsets");
    check_labels(by_offsets ? groups.offsets : groups.labels, by_offsets ? groups.offsets.count : x.rows);
    const double record = 2 * (static_cast<double>(x.cols) + 3) * static_cast<double>(y.cols);
    if (record > 1e9) fail(ErrorCode::invalid_argument, "a group may have at most 500 million coefficients");

    LocalPasses local(options.device, rows, Work::reading, {}, by_offsets ? groups.offsets : groups.labels);
    if (groups.memory != Memory::host && !local.lease().has_gpu())
      fail(ErrorCode::invalid_argument, "a result on the device needs a call that runs on, or reads from, a GPU");
    LabelledRows labelled =
        by_offsets ? LabelledRows(local, runs_of_offsets(copy_to_host(local.labels(), local.lease()), x.rows))
                   : LabelledRows(local);
    check_memory(record / (groups.statistics ? 1 : 2) * static_cast<double>(labelled.run_count()), rows);
    return fit_groups(local, labelled, groups, options);
  });
}

}  // namespace linreg
