// The public call for rolling fits, and the windows that only other public calls can solve.
#include <linreg/accumulator.hpp>

#include "base/parallel.hpp"
#include "data/checks.hpp"
#include "models/groups/records.hpp"
#include "models/groups/windows.hpp"

namespace linreg {
namespace {

/// Windows whose columns depend on each other, or nearly so, on one thread.
///
/// A short one goes to `fit`. Long ones would make the cost grow with the window, so they share accumulators: a list of
/// windows has one for the rows that all of them hold, and each half of the list adds to a copy of that.
class HardWindows {
 public:
  HardWindows(const Rows& rows, const std::vector<std::uint8_t>& has_weight, const SmallFit& fit,
              const Options& options)
      : rows_(rows), has_weight_(has_weight), fit_(fit), options_(options) {
    options_.device = Device::cpu(1);
    options_.weights.reset();
    options_.mask.reset();
  }

  /// `common` has the rows `held`, which all the windows have too.
  void solve(std::span<const HardWindow> windows, std::optional<Accumulator> common = {}, Range held = {}) const {
    poll_interrupt();
    const Range shared{windows.back().first, windows.front().end - windows.back().first};
    if (shared.count > 0 && windows.back().end - windows.back().first > kLongestFitted) {
      if (!common) held = {shared.first, 0};
      if (!common) common.emplace(fit_.d, fit_.k);
      const Index held_end = held.first + held.count;
      if (!add(*common, {shared.first, held.first - shared.first}) ||
          !add(*common, {held_end, shared.first + shared.count - held_end})) {
        for (const HardWindow& window : windows) finish(window, {});
        return;
      }
    } else {
      common.reset();
    }
    if (windows.size() == 1) return finish(windows[0], common);
    solve(windows.first(windows.size() / 2), common, shared);
    solve(windows.subspan(windows.size() / 2), std::move(common), shared);
  }

 private:
  /// At this many rows, `fit` takes about twice as long as an accumulator does.
  static constexpr Index kLongestFitted = 256;
  /// An accumulator has the accuracy of QR, which keeps the contract up to this condition of the independent columns.
  static constexpr double kMostCondition = 1e3;

  [[nodiscard]] Options options_for(Range range) const {
    Options options = options_;
    if (!rows_.weighted()) return options;
    options.weights = rows_.weights.slice_rows(range.first, range.count);
    options.mask = mask(&has_weight_[range.first], range.count);
    return options;
  }

  /// An accumulator refuses more than `fit` does.
  static bool is_refusal(const Error& error) { return error.code() != ErrorCode::out_of_memory; }

  bool add(Accumulator& to, Range range) const try {
    if (range.count == 0) return true;
    const Rows part = rows_.slice(range.first, range.count);
    const Options options = options_for(range);
    to.add(part.x, part.y, options.weights, options.device, options.mask);
    return true;
  } catch (const Error& error) {
    if (!is_refusal(error)) throw;
    return false;
  }

  static Summary without_statistics(Result result) {
    Summary summary;
    static_cast<Result&>(summary) = std::move(result);
    return summary;
  }

  void finish(const HardWindow& window, const std::optional<Accumulator>& all) const {
    const Range range{window.first, window.end - window.first};
    fill_record(fit_, range.count, window.record, [&] {
      try {
        if (all) {
          Summary found = fit_.statistics ? all->summarize(options_) : without_statistics(all->solve(options_));
          if (found.condition <= kMostCondition) return found;
        }
      } catch (const Error& error) {
        if (!is_refusal(error)) throw;
      }
      const Rows part = rows_.slice(range.first, range.count);
      const Options options = options_for(range);
      return fit_.statistics ? summarize(part.x, part.y, options) : without_statistics(fit(part.x, part.y, options));
    });
  }

  const Rows& rows_;
  const std::vector<std::uint8_t>& has_weight_;
  const SmallFit& fit_;
  Options options_;
};

void solve_hard_windows(const Rows& rows, std::span<const HardWindow> windows, const SmallFit& fit,
                        const Options& options, int threads) {
  std::vector<std::uint8_t> has_weight(rows.weighted() ? rows.count() : 0);
  for (Index i = 0; i < std::ssize(has_weight); ++i) has_weight[i] = element(rows.weights, i, 0) > 0 ? 1 : 0;
  const HardWindows solver(rows, has_weight, fit, options);
  const std::size_t parts = std::min<std::size_t>(threads, windows.size());
  for_each_part(static_cast<int>(parts), [&](int part) {
    const std::size_t first = windows.size() * part / parts;
    solver.solve(windows.subspan(first, windows.size() * (part + 1) / parts - first));
  });
}

}  // namespace

RollingFits fit_rolling(const MatrixView& x, const MatrixView& y, Index window, const RollingOptions& rolling,
                        const Options& options) {
  return guarded([&] {
    const Rows rows = checked_problem(x, y, options);
    check_dense(rows.x, "fit_rolling");
    if (options.team != nullptr)
      fail(ErrorCode::invalid_argument, "fit_rolling is not collective: each rank fits its own windows");
    if (window < 1) fail(ErrorCode::invalid_argument, "a window must have at least one row, not ", window);
    if (rolling.step < 1) fail(ErrorCode::invalid_argument, "the step must be at least 1, not ", rolling.step);
    const bool has_labels = rolling.labels.count != 0 || view_of(rolling.labels).data != nullptr;
    if (has_labels) check_labels(rolling.labels, x.rows);
    const double record =
        (rolling.statistics ? 2 : 1) * (static_cast<double>(x.cols) + 4) * static_cast<double>(y.cols);
    if (record > 1e9) fail(ErrorCode::invalid_argument, "a window may have at most 500 million coefficients");
    check_memory(record * static_cast<double>(x.rows), rows);

    LocalPasses local(options.device, rows, Work::reading, {}, rolling.labels);
    local.scan();
    LabelledRows series = has_labels ? LabelledRows(local) : LabelledRows(local, Runs{{0}, {0, x.rows}, {}, {}});
    return fit_windows(local, series, window, rolling, options,
                       [&](const Rows& on_host, std::span<const HardWindow> windows, const SmallFit& fit) {
                         solve_hard_windows(on_host, windows, fit, options, local.lease().threads());
                       });
  });
}

}  // namespace linreg
