// Rolling fits. The backend solves the windows in f64, and again in double-double arithmetic where that is in doubt.
#include "models/groups/windows.hpp"

#include "backend/windows.hpp"
#include "base/parallel.hpp"
#include "data/checks.hpp"
#include "data/row_passes.hpp"
#include "models/groups/records.hpp"

namespace linreg {
namespace {

/// For each column of X, its tolerance and then the most squares of a row with which sums may decide that it is in a
/// relation, as far as a sample of rows shows. A window whose own rounding is coarser still gets the exact answer for
/// its values.
Matrix tolerances_of(LocalPasses& local, double rank_tolerance) {
  constexpr Index kSampledRows = 63;
  constexpr double kMostUsualSizes = 1e3;
  const MatrixView& x = local.rows().x;
  const std::vector<ColumnDigits> columns = RowPasses(local).digits(kSampledRows);
  Matrix tolerances(std::max(Index{1}, x.cols), 2);
  for (Index j = 0; j < x.cols; ++j) {
    const double rounding = x.type == ElementType::f32 ? kSingleRounding : std::max(kRoundoff, columns[j].rounding());
    tolerances(j, 0) = std::max(kSuspectRoundings * rounding, rank_tolerance);
    tolerances(j, 1) = std::pow(kMostUsualSizes * columns[j].usual_size(), 2);
  }
  return x.cols > 0 ? tolerances : tolerances.setZero();
}

/// Rows are numbered by their places in the order of the series.
class Windows {
 public:
  Windows(LocalPasses& local, LabelledRows& series, const RollingOptions& rolling, const Options& options,
          const HardWindowSolver& solve_hard)
      : local_(local),
        series_(series),
        solve_hard_(solve_hard),
        fit_{static_cast<int>(local.rows().x.cols),
             static_cast<int>(local.rows().y.cols),
             options.ridge,
             options.intercept,
             rolling.statistics,
             0,
             options.rank_tolerance},
        // No longer step reaches a second window, and this one cannot overflow.
        end_step_(std::min(rolling.step, local.rows().count())),
        start_step_(rolling.expanding ? 0 : end_step_),
        order_(copy_to_host(series.runs().order.values, local.lease())),
        table_(local.lease().host().allocate(fit_.record_size(), local.rows().count())) {
    Matrix tolerances = tolerances_of(local, options.rank_tolerance);
    fit_.tolerance = tolerances.col(0).maxCoeff();
    tolerances_ = upload(local.backend(), std::move(tolerances));
  }

  /// The rows of one series.
  void add(Range rows, Index window) {
    const Index last = rows.first + rows.count;
    Index first = rows.first;
    Index end = first + std::min(window, rows.count + 1);
    for (Index place = first; place < last; ++place) {
      if (place == end - 1 && end_step_ == 1) break;
      if (place < end - 1 || (place - end + 1) % end_step_ != 0) clear_record(fit_, 0, record_at(place));
    }
    while (end <= last) {
      const Index reach =
          std::min({kLongestStretch - 1, (end - first) / 2, last - end, local_.block_rows() - (end - first)});
      if (reach < 0) {
        fail(ErrorCode::out_of_memory, "a window of ", end - first,
             " rows is too large to bring over at once: ", local_.block_rows(), " fit");
      }
      const Stretch stretch{first, end, 1 + reach / end_step_, 0};
      if (!piece_.empty() && !has_room(stretch)) solve_piece();
      piece_.push_back(stretch);
      first += stretch.count * start_step_;
      end += stretch.count * end_step_;
    }
  }

  RollingFits finish() && {
    if (!piece_.empty()) solve_piece();
    return fits_in(fit_, table_.transposed().view(Memory::host), table_.storage(), local_.lease().kind());
  }

 private:
  [[nodiscard]] double* record_at(Index place) const { return &table_(0, order_.empty() ? place : order_[place]); }
  [[nodiscard]] Index end_of(const Stretch& stretch) const { return stretch.end + (stretch.count - 1) * end_step_; }
  [[nodiscard]] HardWindow window_of(const Stretch& stretch, Index i) const {
    return {stretch.first + i * start_step_, stretch.end + i * end_step_, record_at(stretch.end + i * end_step_ - 1)};
  }
  [[nodiscard]] bool is_unsolved(const HardWindow& window) const { return window.record[fit_.status()] == kUnsolved; }

  /// A piece shares its first window with the piece before. It goes on at least as far again, so no row is summed
  /// often.
  [[nodiscard]] bool has_room(const Stretch& next) const {
    const Stretch& front = piece_.front();
    const Index usual = series_.piece_values() / fit_.record_size();
    return next.end - front.end < std::max(usual, front.end - front.first) &&
           end_of(next) - front.first <= local_.block_rows();
  }

  void solve_piece() {
    const Range places{piece_.front().first, end_of(piece_.back()) - piece_.front().first};
    const RowsCopy rows = series_.fetch(places);
    std::vector<Stretch> left = std::exchange(piece_, {});
    const bool is_too_wide = WindowJob::gram_entries(fit_) > WindowJob::kMostGramEntries;
    for (const bool extended : {false, true}) {
      if (!left.empty() && !is_too_wide) left = solve(rows, places.first, left, extended);
    }
    std::vector<HardWindow> hard;
    for (const Stretch& stretch : left) {
      for (Index i = 0; i < stretch.count; ++i) {
        if (const HardWindow window = window_of(stretch, i); is_too_wide || is_unsolved(window)) hard.push_back(window);
      }
    }
    if (!hard.empty()) solve_on_host(rows, places.first, std::move(hard));
  }

  /// Writes the records that are missing, where it can. Returns the stretches that still lack any.
  std::vector<Stretch> solve(const Rows& rows, Index top, const std::vector<Stretch>& stretches, bool extended) {
    std::vector<Stretch> asked;
    asked.reserve(stretches.size());
    Index windows = 0;
    for (const Stretch& stretch : stretches)
      asked.push_back(
          {stretch.first - top, stretch.end - top, stretch.count, std::exchange(windows, windows + stretch.count)});
    const DenseMatrix records =
        fetch(local_.backend().fit_windows(rows, {fit_, start_step_, end_step_, tolerances_, asked, extended}));

    std::vector<char> is_done(stretches.size(), 1);
    const int parts = useful_threads(Rows::of_shape(windows, records.rows, 0), 1, local_.lease().threads());
    for_each_part(parts, [&](int part) {
      for (std::size_t s = stretches.size() * part / parts; s < stretches.size() * (part + 1) / parts; ++s) {
        for (Index i = 0; i < stretches[s].count; ++i) {
          const HardWindow window = window_of(stretches[s], i);
          if (extended && !is_unsolved(window)) continue;
          std::copy_n(&records(0, asked[s].record + i), records.rows, window.record);
          if (window.record[fit_.status()] == static_cast<double>(GroupStatus::empty))
            clear_record(fit_, 0, window.record);
          window.record[fit_.rows()] = static_cast<double>(window.end - window.first);
          if (is_unsolved(window)) is_done[s] = 0;
        }
      }
    });
    std::vector<Stretch> left;
    for (std::size_t s = 0; s < stretches.size(); ++s) {
      if (is_done[s] == 0) left.push_back(stretches[s]);
    }
    return left;
  }

  void solve_on_host(const Rows& rows, Index top, std::vector<HardWindow> hard) {
    const Index first = hard.front().first;
    Rows needed = rows.slice(first - top, hard.back().end - first);
    for (HardWindow& window : hard) window = {window.first - first, window.end - first, window.record};
    const Lease& lease = local_.lease();
    std::vector<DenseMatrix> copies;
    for (const auto member : kViews) {
      MatrixView& view = needed.*member;
      if (view.cols == 0 || view.memory == Memory::host) continue;
      const OutputView to =
          compact_like(view, copies.emplace_back(lease.host().allocate(view.rows, view.cols)).data, Memory::host);
      lease.gpu().copy(view, to, lease.threads());
      view = static_cast<const MatrixView&>(to);
    }
    if (fit_.suits_lanes()) hard = solve_as_groups(needed, hard);
    if (!hard.empty()) solve_hard_(needed, hard, fit_);
  }

  /// Unlike sums, the solver of small groups can test a relation row by row. Returns the windows that are left.
  std::vector<HardWindow> solve_as_groups(const Rows& rows, std::span<const HardWindow> windows) const {
    constexpr Index kCopiedValues = Index{1} << 18;  // They stay in cache.
    Backend& host = local_.lease().host();
    std::vector<HardWindow> left;
    const auto is_short = [](const HardWindow& window) { return window.end - window.first <= kMostLaneRows; };
    while (!windows.empty()) {
      Indices chosen;
      Indices cuts{0};
      for (const HardWindow& window : windows) {
        if (!is_short(window) || cuts.back() * rows.columns() > kCopiedValues) break;
        for (Index row = window.first; row < window.end; ++row) chosen.push_back(row);
        cuts.push_back(std::ssize(chosen));
      }
      const Index count = std::ssize(cuts) - 1;
      Matrix records(fit_.record_size(), count);
      const Indices unsolved = count == 0 ? Indices{0}
                                          : host.fit_groups(host.gather(rows, labels(chosen)), labels(cuts), fit_,
                                                            row_major(records.data(), count, records.rows()));
      for (Index i = 0; i < count; ++i) {
        if (!std::ranges::binary_search(unsolved, i)) std::copy_n(&records(0, i), records.rows(), windows[i].record);
      }
      for (const Index i : unsolved) left.push_back(windows[i]);
      windows = windows.subspan(std::max(count, Index{1}));
    }
    return left;
  }

  LocalPasses& local_;
  LabelledRows& series_;
  const HardWindowSolver& solve_hard_;
  SmallFit fit_;
  Index end_step_, start_step_;
  DenseMatrix tolerances_;
  Indices order_;               // The row at each place, or none if they are in order.
  DenseMatrix table_;           // A column for each row.
  std::vector<Stretch> piece_;  // Those that go to the backend together.
};

}  // namespace

RollingFits fit_windows(LocalPasses& local, LabelledRows& series, Index window, const RollingOptions& rolling,
                        const Options& options, const HardWindowSolver& solve_hard) {
  Windows windows(local, series, rolling, options, solve_hard);
  for (Index run = 0; run < series.run_count(); ++run) windows.add(series.places(run, run + 1), window);
  return std::move(windows).finish();
}

}  // namespace linreg
