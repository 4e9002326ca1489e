#include <linreg/accumulator.hpp>

#include <cmath>
#include <cstring>

#include "base/checksum.hpp"
#include "data/checks.hpp"
#include "data/factor_passes.hpp"
#include "models/inference/summary.hpp"
#include "models/ridge/ridge.hpp"
#include "solve/closed_form.hpp"
#include "solve/factor_rows.hpp"

namespace linreg {

/// Rounding errors pile up with each update of a factor. So updates go to `recent`, which joins `older` now and then.
/// The order of `tie` is the checkpoint's format.
struct Accumulator::State {
  Index features = 0;
  Index updates = 0;  ///< Of `recent`.
  StreamingQr recent, older;

  auto tie() { return std::tie(features, updates, recent, older); }

  [[nodiscard]] StreamingQr all(Backend& host) const {
    StreamingQr both = older;
    both.merge(recent, host);
    return both;
  }

  [[nodiscard]] RowFactor factor(Backend& host) const { return to_row_factor(all(host), host); }

  void count_updates(Index count, Backend& host) {
    updates += count;
    if (updates < std::max<Index>(1024, 4 * recent.columns())) return;
    try {
      StreamingQr fresh(recent.columns());
      older.merge(recent, host);
      recent = std::move(fresh);
      updates = 0;
    } catch (const std::bad_alloc&) {
      return;
    } catch (const Error&) {
      return;  // The rows are in, and both factors are whole. Solving merges them again, and reports what fails.
    }
  }
};

namespace {

constexpr std::string_view kMagic = "linregAC";
constexpr Index kFormatVersion = 1;
constexpr std::size_t kHeaderBytes = 24;  // The magic, the version and the length.

bool is_sound(const StreamingQr& stream, Index columns) {
  const auto is_finite = [](DoubleDouble value) {
    return std::isfinite(value.high) && std::abs(value.low) <= std::abs(value.high);
  };
  return stream.columns() == columns && std::ssize(stream.triangle) == columns * columns && stream.totals.rows >= 0 &&
         stream.totals.rows < Index{1} << 60 && std::isfinite(stream.totals.log_weights) && is_finite(stream.weight) &&
         (stream.empty() ? stream.weight.high == 0 && stream.r().isZero(0) : rounded(stream.weight) > 0) &&
         std::ranges::all_of(stream.mean, is_finite) && stream.r().allFinite() && stream.r().isUpperTriangular(0);
}

void check_shape(const Accumulator& accumulator, Index features, Index targets) {
  if (features == accumulator.features() && targets == accumulator.targets()) return;
  fail(ErrorCode::invalid_argument, "the accumulator has ", accumulator.features(), " columns and ",
       accumulator.targets(), " targets, not ", features, " and ", targets);
}

void check_plain(const Options& options) {
  check_options(options);
  if (options.weights || options.team != nullptr) {
    fail(ErrorCode::invalid_argument,
         "an accumulator takes weights in `add` and a team in `merge_across`, not in Options");
  }
}

}  // namespace

Accumulator::Accumulator(Index features, Index targets) {
  guarded([&] {
    if (features < 1 || targets < 1)
      fail(ErrorCode::invalid_argument, "an accumulator needs at least one column and one target");
    const double m = static_cast<double>(features) + static_cast<double>(targets);
    check_memory(10 * m * m, Rows::of_shape(0, features, targets));
    state_ =
        std::make_unique<State>(State{features, 0, StreamingQr(features + targets), StreamingQr(features + targets)});
  });
}

Accumulator::Accumulator(const Accumulator& other) : state_(std::make_unique<State>(*other.state_)) {}
Accumulator::~Accumulator() = default;

Accumulator& Accumulator::operator=(const Accumulator& other) {
  if (this != &other) state_ = std::make_unique<State>(*other.state_);
  return *this;
}

Index Accumulator::features() const { return state_->features; }
Index Accumulator::targets() const { return state_->recent.columns() - state_->features; }
Index Accumulator::rows() const { return state_->recent.totals.rows + state_->older.totals.rows; }
double Accumulator::weight() const { return rounded(state_->recent.weight + state_->older.weight); }

void Accumulator::add(const MatrixView& x, const MatrixView& y, const std::optional<MatrixView>& weights,
                      const Device& device) {
  guarded([&] {
    const Rows rows = checked_problem(x, y, {.weights = weights}, true);
    if (rows.count() == 0) return;
    check_shape(*this, x.cols, y.cols);
    LocalPasses local(device, rows, is_short(rows) ? Work::reading : Work::multiplying);
    RowPasses passes(local);
    const Index before = state_->recent.totals.rows;
    add_rows(passes, state_->recent);
    if (state_->recent.totals.rows > before)
      state_->count_updates(is_short(rows) ? rows.count() : rows.columns(), passes.host());
  });
}

void Accumulator::merge(const Accumulator& other) {
  guarded([&] {
    check_shape(*this, other.features(), other.targets());
    const auto host = make_host_backend(1);
    state_->recent.merge(other.state_->all(*host), *host);
    state_->count_updates(state_->recent.columns(), *host);
  });
}

void Accumulator::merge_across(Team& team) {
  guarded([&] {
    const auto host = make_host_backend(1);
    const auto merge = [&](State& mine, const State& other) {
      check_shape(*this, other.features, other.older.columns() - other.features);
      mine.older.merge(other.older, *host);
    };
    *state_ = Tree(team).all_reduce(
        [&] {
          return State{features(), 0, StreamingQr(state_->recent.columns()), state_->all(*host)};
        },
        merge);
  });
}

void Accumulator::decay(double factor) {
  guarded([&] {
    if (!(factor >= 0 && factor <= 1)) fail(ErrorCode::invalid_argument, "the decay must be from 0 to 1, not ", factor);
    state_->recent.decay(factor);
    state_->older.decay(factor);
  });
}

void Accumulator::reset() { *this = Accumulator(features(), targets()); }

Result Accumulator::solve(const Options& options) const {
  return guarded([&] {
    check_plain(options);
    const auto host = make_host_backend(Lease::threads_of(options.device));
    FactorPasses passes(state_->factor(*host), features(), *host);
    return ClosedForm(passes, options).result();
  });
}

Summary Accumulator::summarize(const Options& options, const SummaryOptions& summary) const {
  return guarded([&] {
    check_plain(options);
    const auto host = make_host_backend(Lease::threads_of(options.device));
    FactorPasses passes(state_->factor(*host), features(), *host);
    return linreg::summarize(passes, nullptr, options, summary);
  });
}

RidgeResult Accumulator::fit_ridge(std::span<const Accumulator> folds, const Options& options,
                                   const RidgeOptions& ridge) {
  return guarded([&] {
    check_plain(options);
    if (folds.empty() || ridge.fold_labels.count > 0)
      fail(ErrorCode::invalid_argument, "the folds must be given as accumulators");
    const auto host = make_host_backend(Lease::threads_of(options.device));
    std::vector<RowFactor> factors;
    for (const Accumulator& fold : folds) {
      check_shape(folds[0], fold.features(), fold.targets());
      factors.push_back(fold.state_->factor(*host));
    }
    return linreg::fit_ridge(factors, folds[0].features(), nullptr, options, ridge);
  });
}

std::vector<std::byte> Accumulator::save() const {
  return guarded([&] {
    const Bytes body = to_bytes(*state_);
    Bytes bytes = to_bytes(0, kFormatVersion, body.size());
    std::memcpy(bytes.data(), kMagic.data(), kMagic.size());
    bytes.insert(bytes.end(), body.begin(), body.end());
    write(bytes, checksum(bytes));
    return bytes;
  });
}

Accumulator Accumulator::load(std::span<const std::byte> checkpoint) {
  return guarded([&] {
    constexpr auto kCode = ErrorCode::invalid_data;
    const std::size_t size = checkpoint.size();
    const std::string_view start(reinterpret_cast<const char*>(checkpoint.data()), std::min(size, kMagic.size()));
    if (!kMagic.starts_with(start)) fail(kCode, "this is not a checkpoint of a linreg accumulator");
    if (size < kHeaderBytes + 8) fail(kCode, "the checkpoint is cut short: it has only ", size, " bytes");
    Reader reader(checkpoint.first(size - 8).subspan(kMagic.size()));
    if (const auto version = reader.take<Index>(); version != kFormatVersion) {
      fail(kCode, "the checkpoint is damaged or too new: its format is ", version, ", and this linreg reads ",
           kFormatVersion);
    }
    if (const auto length = reader.take<std::uint64_t>(); length != reader.rest().size()) {
      fail(kCode, length > reader.rest().size() ? "the checkpoint is cut short" : "the checkpoint is too long",
           ": it has ", size, " bytes, not ", length + kHeaderBytes + 8);
    }
    if (Reader(checkpoint.last(8)).take<std::uint64_t>() != checksum(checkpoint.first(size - 8))) {
      fail(kCode, "the checkpoint is damaged: its checksum is wrong");
    }
    auto state = reader.take<State>();
    const Index m = state.recent.columns();
    if (state.features < 1 || state.features >= m || state.updates < 0 || state.updates > Index{1} << 40 ||
        !is_sound(state.recent, m) || !is_sound(state.older, m) || !reader.rest().empty()) {
      fail(kCode, "the checkpoint is damaged: its contents make no sense");
    }
    Accumulator loaded(1, 1);
    *loaded.state_ = std::move(state);
    return loaded;
  });
}

}  // namespace linreg
