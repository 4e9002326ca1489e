// Many fits in one call. The backend solves the easy groups, and the rest go to `fit`.
#include <linreg/groups.hpp>
#include <linreg/summary.hpp>

#include <atomic>

#include "base/parallel.hpp"
#include "data/row_passes.hpp"
#include "data/runs.hpp"
#include "solve/basis.hpp"

namespace linreg {
namespace {

constexpr auto kCode = ErrorCode::invalid_argument;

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

class Groups {
 public:
  Groups(LocalPasses& local, Runs runs, const GroupOptions& wanted, const Options& options)
      : local_(local),
        runs_(std::move(runs)),
        options_(options),
        fit_{static_cast<int>(local.rows().x.cols),
             static_cast<int>(local.rows().y.cols),
             options.ridge,
             options.intercept,
             wanted.statistics,
             std::max(rounding_of(local.rows().x), options.rank_tolerance)},
        count_(std::ssize(runs_.labels)),
        table_(allocate(local.lease().memory())) {
    const Index height = local.fetch_height(runs_);
    const Index longest = std::min(height, longest_small_group(runs_.starts));
    for (Index first = 0, end = 0; first < count_; first = end) {
      while (end < count_ && size(end) <= longest && runs_.starts[end + 1] - runs_.starts[first] <= height &&
             end - first < local.piece_values())
        ++end;
      end > first ? solve_batch(first, end) : solve_long(end++);
    }
    if (wanted.memory == table_.memory) return;
    const std::shared_ptr<void> kept = storage_;
    const OutputView from = std::exchange(table_, allocate(wanted.memory));
    local.lease().gpu().copy(from, table_, local.threads());
    local.lease().gpu().wait();
  }

  GroupFits result() && {
    const int statistics = fit_.statistics ? 1 : 0;
    const auto part = [&](int first, int count) {
      return count > 0 ? MatrixView(table_.slice_cols(first, count)) : MatrixView();
    };
    if (table_.memory == Memory::device) local_.lease().gpu().wait();
    return {std::move(runs_.labels),
            part(0, fit_.d * fit_.k),
            part(fit_.intercepts(), fit_.k),
            part(fit_.rank(), 1),
            part(fit_.rows(), 1),
            part(fit_.status(), 1),
            part(fit_.std_errors(), statistics * fit_.d * fit_.k),
            part(fit_.intercept_std_errors(), statistics * fit_.k),
            part(fit_.r_squared(), statistics * fit_.k),
            local_.device(),
            storage_};
  }

 private:
  [[nodiscard]] Index size(Index group) const { return runs_.starts[group + 1] - runs_.starts[group]; }

  OutputView allocate(Memory memory) {
    const Index values = count_ * fit_.record_size();
    storage_ = memory == Memory::device ? local_.lease().gpu().allocate(values * Index{sizeof(double)})
                                        : std::shared_ptr<double[]>(new double[values]);
    return row_major(static_cast<double*>(storage_.get()), count_, fit_.record_size(), memory);
  }

  void fit_hard_group(const Rows& rows, const Device& device, double* record) const {
    std::fill_n(record, fit_.record_size(), kUnknown);
    record[fit_.rank()] = 0;
    record[fit_.rows()] = static_cast<double>(rows.count());
    const auto set_status = [&](GroupStatus status) { record[fit_.status()] = static_cast<double>(status); };
    set_status(GroupStatus::empty);
    if (rows.count() == 0) return;
    const Options options{options_.ridge, options_.intercept,
                          rows.weighted() ? std::optional(rows.weights) : std::nullopt, options_.rank_tolerance,
                          device};
    try {
      const Summary found = fit_.statistics ? summarize(rows.x, rows.y, options) : [&] {
        Summary plain;
        static_cast<Result&>(plain) = fit(rows.x, rows.y, options);
        return plain;
      }();
      std::ranges::copy(found.coefficients, record);
      std::ranges::copy(found.intercepts, record + fit_.intercepts());
      record[fit_.rank()] = static_cast<double>(found.rank);
      set_status(found.rank < fit_.d ? GroupStatus::rank_deficient : GroupStatus::ok);
      if (!fit_.statistics) return;
      std::ranges::copy(found.std_errors.coefficients, record + fit_.std_errors());
      std::ranges::copy(found.std_errors.intercepts, record + fit_.intercept_std_errors());
      std::ranges::copy(found.r_squared, record + fit_.r_squared());
    } catch (const NoWeight&) {
      return;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_data && error.code() != ErrorCode::overflow) throw;
      set_status(error.code() == ErrorCode::overflow ? GroupStatus::overflow : GroupStatus::bad_data);
    }
  }

  void put(const std::vector<double>& records, const Indices& groups) {
    const Index width = fit_.record_size();
    if (table_.memory == Memory::device) return local_.lease().gpu().scatter(records, groups, table_);
    for (Index i = 0; i < std::ssize(groups); ++i) {
      std::copy_n(&records[i * width], width, static_cast<double*>(table_.writable()) + groups[i] * width);
    }
  }

  void solve_long(Index group) {
    std::vector<double> record(fit_.record_size());
    const Rows rows = local_.select(runs_, {runs_.starts[group], size(group)});
    fit_hard_group(rows, local_.device() == DeviceKind::cpu ? Device::cpu(local_.threads()) : options_.device,
                   record.data());
    put(record, {group});
  }

  void solve_batch(Index first, Index end) {
    const Range places{runs_.starts[first], runs_.starts[end] - runs_.starts[first]};
    const Rows rows = local_.fetch(runs_, places);
    const std::span<const Index> cuts = std::span(runs_.starts).subspan(first, end - first + 1);
    Indices hard = local_.lease().backend().fit_groups(rows, cuts, fit_, table_.slice_rows(first, end - first));
    for (Index& group : hard) group += first;
    // Hard groups are small, and a GPU would spend their time on launches. So the host's threads share them.
    for (std::span<const Index> left = hard; !left.empty();) {
      Indices chosen;
      Indices starts{0};
      Indices groups;
      for (; !left.empty() && (groups.empty() || std::ssize(chosen) * rows.columns() < local_.piece_values() / 2);
           left = left.subspan(1)) {
        for (Index row = runs_.starts[left[0]]; row < runs_.starts[left[0] + 1]; ++row)
          chosen.push_back(runs_.order.empty() ? row : runs_.order[row]);
        starts.push_back(std::ssize(chosen));
        groups.push_back(left[0]);
      }
      const Rows copy = local_.copy_to_host(chosen);
      std::vector<double> records(groups.size() * fit_.record_size());
      std::atomic<Index> next = 0;
      for_each_part(static_cast<int>(std::min<Index>(local_.threads(), std::ssize(groups))), [&](int /*part*/) {
        const Device one_thread = Device::cpu(1);
        for (Index i = next++; i < std::ssize(groups); i = next++) {
          fit_hard_group(copy.slice(starts[i], starts[i + 1] - starts[i]), one_thread,
                         &records[i * fit_.record_size()]);
        }
      });
      put(records, groups);
    }
  }

  LocalPasses& local_;
  Runs runs_;
  const Options& options_;
  SmallFit fit_;
  Index count_;
  std::shared_ptr<void> storage_;
  OutputView table_;
};

Runs runs_of_offsets(std::span<const Index> offsets, Index n) {
  if (offsets.front() != 0 || offsets.back() != n)
    fail(kCode, "the offsets must run from 0 to ", n, ", not from ", offsets.front(), " to ", offsets.back());
  if (const auto fall = std::ranges::is_sorted_until(offsets); fall != offsets.end())
    fail(kCode, "offset ", fall - offsets.begin(), " is below the one before it");
  Runs runs({});
  runs.starts.assign(offsets.begin(), offsets.end());
  runs.labels = first_indices(std::ssize(offsets) - 1);
  return runs;
}

}  // namespace

GroupFits fit_groups(const MatrixView& x, const MatrixView& y, const GroupOptions& groups, const Options& options) {
  return guarded([&] {
    const Rows rows = checked_problem(x, y, options);
    const bool by_offsets = groups.offsets.count != 0;
    if (options.team != nullptr) fail(kCode, "fit_groups is not collective: each rank fits its own groups");
    if (groups.memory != Memory::host && groups.memory != Memory::device)
      fail(kCode, "the result has an unknown memory kind");
    if (by_offsets == (groups.labels.count != 0)) fail(kCode, "give the groups either by labels or by offsets");
    check_labels(by_offsets ? groups.offsets : groups.labels, by_offsets ? groups.offsets.count : x.rows);
    const double record = 2 * (static_cast<double>(x.cols) + 3) * static_cast<double>(y.cols);
    if (record > 1e9) fail(kCode, "a group may have at most 500 million coefficients");

    LocalPasses local(options.device, rows, Work::reading, {}, by_offsets ? groups.offsets : groups.labels);
    if (groups.memory != Memory::host && !local.lease().has_gpu())
      fail(kCode, "a result on the device needs a call that runs on, or reads from, a GPU");
    Runs runs = by_offsets ? runs_of_offsets(local.labels(), x.rows) : Runs(local.labels());
    check_memory(record / (groups.statistics ? 1 : 2) * static_cast<double>(runs.labels.size()), rows);
    return Groups(local, std::move(runs), groups, options).result();
  });
}

}  // namespace linreg
