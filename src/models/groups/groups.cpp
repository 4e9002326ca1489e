// Many fits in one call. The backend solves the easy groups, and the rest go to `fit`.
#include "models/groups/groups.hpp"

#include <linreg/summary.hpp>

#include <atomic>

#include "backend/small_fit.hpp"
#include "base/parallel.hpp"
#include "data/row_passes.hpp"
#include "models/groups/records.hpp"
#include "models/groups/wide_group.hpp"
#include "models/inference/summary.hpp"
#include "solve/least_squares.hpp"

namespace linreg {
namespace {

/// A group with more rows than this gets a call of `fit`, and so all threads, to itself. It balances the cost of
/// such calls against that of the longest group that is left to one thread or warp.
Index longest_small_group(const std::vector<Index>& starts) {
  constexpr Index kRowsPerCall = 2500;
  Indices sizes;
  for (std::size_t g = 1; g < starts.size(); ++g) {
    if (starts[g] - starts[g - 1] > kRowsPerCall) sizes.push_back(starts[g] - starts[g - 1]);
  }
  std::ranges::sort(sizes, std::greater());
  sizes.push_back(kRowsPerCall);
  const Indices calls = first_indices(std::ssize(sizes));
  return sizes[std::ranges::min(calls, {}, [&](Index count) { return sizes[count] + count * kRowsPerCall; })];
}

/// The most that any column was rounded, as far as a few rows show. A group whose own rounding is coarser still gets
/// the exact answer for its values.
double coarsest_rounding(LocalPasses& local) {
  if (local.rows().x.type == ElementType::f32) return kSingleRounding;
  constexpr Index kSampledRows = 15;
  double most = kRoundoff;
  const std::vector<ColumnDigits> columns = RowPasses(local).digits(kSampledRows);
  for (Index j = 0; j < local.rows().x.cols; ++j) most = std::max(most, columns[j].rounding());
  return most;
}

class Groups {
 public:
  Groups(LocalPasses& local, LabelledRows& labelled, const GroupOptions& wanted, const Options& options)
      : local_(local),
        labelled_(labelled),
        runs_(labelled.runs()),
        options_(options),
        fit_{static_cast<int>(local.rows().x.cols),
             static_cast<int>(local.rows().y.cols),
             options.ridge,
             options.intercept,
             wanted.statistics,
             std::max(kSuspectRoundings * coarsest_rounding(local), options.rank_tolerance),
             options.rank_tolerance},
        count_(std::ssize(runs_.labels)),
        table_(allocate(local.lease().memory())) {
    const Index height = labelled.fetch_height();
    const Index longest = std::min(height, longest_small_group(runs_.starts));
    for (Index first = 0, end = 0; first < count_; first = end) {
      poll_interrupt();
      while (end < count_ && size(end) <= longest && runs_.starts[end + 1] - runs_.starts[first] <= height &&
             end - first < labelled.piece_values())
        ++end;
      end > first ? solve_batch(first, end) : solve_long(end++);
    }
    if (wanted.memory == table_.memory) return;
    const std::shared_ptr<void> kept = storage_;
    const OutputView from = std::exchange(table_, allocate(wanted.memory));
    local.lease().gpu().copy(from, table_, local.lease().threads());
    local.lease().gpu().wait();
  }

  GroupFits result() && {
    if (table_.memory == Memory::device) local_.lease().gpu().wait();
    return fits_in(fit_, table_, storage_, local_.lease().kind(), std::move(runs_.labels));
  }

 private:
  [[nodiscard]] Index size(Index group) const { return runs_.starts[group + 1] - runs_.starts[group]; }

  OutputView allocate(Memory memory) {
    const Index values = count_ * fit_.record_size();
    storage_ = memory == Memory::device ? local_.lease().gpu().allocate_for_caller(values * Index{sizeof(double)})
                                        : local_.lease().host().allocate(values, 1).storage();
    return row_major(static_cast<double*>(storage_.get()), count_, fit_.record_size(), memory);
  }

  /// With statistics if they are wanted.
  [[nodiscard]] Summary fit_alone(const Rows& rows, const Device& device) const {
    return with_cpu_fallback(device, rows, Work::multiplying, [&](const Device& chosen) {
      LocalPasses local(chosen, rows, Work::multiplying);
      RowPasses passes(local);
      if (fit_.statistics) return summarize(passes, {.rows = &passes, .given_rows = rows.count()}, options_, {});
      Summary plain;
      Options strict = options_;
      strict.tolerance = 0;  // A group's status needs its rank.
      static_cast<Result&>(plain) = solve_least_squares(passes, strict);
      return plain;
    });
  }

  void fit_hard_group(const Rows& rows, const Device& device, double* record) const {
    fill_record(fit_, rows.count(), record, [&] { return fit_alone(rows, device); });
  }

  void put(const std::vector<double>& records, const Indices& groups) {
    Backend& backend = local_.backend();
    const Index width = fit_.record_size();
    const MatrixRef table = column_major_ref(static_cast<double*>(table_.writable()), width, count_);
    backend.run(unified::Scatter{
        lend(backend, Matrix::Map(records.data(), width, std::ssize(groups))), table, {}, Selected(backend, groups)});
  }

  void solve_long(Index group) {
    std::vector<double> record(fit_.record_size());
    const RowsCopy rows = labelled_.select(labelled_.places(group, group + 1));
    fit_hard_group(rows,
                   local_.lease().kind() == DeviceKind::cpu ? Device::cpu(local_.lease().threads()) : options_.device,
                   record.data());
    put(record, {group});
  }

  void solve_batch(Index first, Index end) {
    Indices hard = local_.backend().fit_groups(labelled_.fetch(labelled_.places(first, end)),
                                               labelled_.cuts(first, end), fit_, table_.slice_rows(first, end - first));
    for (Index& group : hard) group += first;
    // Hard groups are small, and a GPU would spend their time on launches. So the host's threads share them.
    const Index most_rows = labelled_.piece_values() / 2 / local_.rows().columns();
    for (std::span<const Index> left = hard; !left.empty();) {
      Indices starts{0};
      Indices groups;
      for (; !left.empty() && (groups.empty() || starts.back() < most_rows); left = left.subspan(1)) {
        starts.push_back(starts.back() + size(left[0]));
        groups.push_back(left[0]);
      }
      const RowsCopy copy = labelled_.runs_on_host(groups);
      // The CPU writes its records in place. For a GPU they are collected, and the host's backend solves some first.
      const bool is_in_place = local_.lease().kind() == DeviceKind::cpu;
      std::vector<double> records(is_in_place ? 0 : groups.size() * fit_.record_size());
      double* const table = is_in_place ? static_cast<double*>(table_.writable()) : records.data();
      Backend& host = local_.lease().host();
      const Indices hardest = is_in_place
                                  ? first_indices(std::ssize(groups))
                                  : host.fit_groups(copy, labels(starts), fit_,
                                                    row_major(records.data(), std::ssize(groups), fit_.record_size()));
      std::atomic<Index> next = 0;
      for_each_part(static_cast<int>(std::clamp<Index>(std::ssize(hardest), 1, local_.lease().threads())),
                    [&](int /*part*/) {
                      const Device one_thread = Device::cpu(1);
                      const auto own_host = make_host_backend(1);
                      TargetCombiner combiner(fit_, *own_host);
                      WideGroup wide(fit_, combiner);
                      const auto fit_units = [&](const Rows& rows) -> Result { return fit_alone(rows, one_thread); };
                      for (Index place = next++; place < std::ssize(hardest); place = next++) {
                        const Index i = hardest[place];
                        const Rows rows = copy.slice(starts[i], starts[i + 1] - starts[i]);
                        double* const record = table + (is_in_place ? groups[i] : i) * fit_.record_size();
                        if (!wide.solve(rows, record) && !combiner.solve(rows, record, fit_units))
                          fit_hard_group(rows, one_thread, record);
                      }
                    });
      if (!is_in_place) put(records, groups);
    }
  }

  LocalPasses& local_;
  LabelledRows& labelled_;
  Runs& runs_;
  const Options& options_;
  SmallFit fit_;
  Index count_;
  std::shared_ptr<void> storage_;
  OutputView table_;
};

}  // namespace

GroupFits fit_groups(LocalPasses& local, LabelledRows& labelled, const GroupOptions& wanted, const Options& options) {
  return Groups(local, labelled, wanted, options).result();
}

}  // namespace linreg
