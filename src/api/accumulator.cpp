#include <linreg/accumulator.hpp>

#include "api/call.hpp"
#include "api/checkpoint.hpp"
#include "data/factor_passes.hpp"
#include "models/inference/summary.hpp"
#include "models/penalties/penalties.hpp"
#include "models/ridge/ridge.hpp"
#include "solve/least_squares.hpp"

namespace linreg {

struct Accumulator::State : AccumulatorState {};

namespace {

/// The most copies of a factor that a call holds at once.
constexpr double kFactorsInMemory = 10;

/// Folds, the lasso and constraints need a factor that is square, however many targets there are.
RowFactor square_factor(const Stream& stream, Index features, Backend& host) {
  const Index m = stream.columns();
  if (stream.height() < m) check_memory(kFactorsInMemory * std::pow(m, 2), Rows::of_shape(0, features, m - features));
  return to_row_factor(stream.all(host).with_height(m), host);
}

void check_unweighted(const Options& options) {
  check_options(options);
  if (options.weights) fail(ErrorCode::invalid_argument, "an accumulator takes weights in `add`, not in Options");
  if (options.mask) fail(ErrorCode::invalid_argument, "an accumulator takes a mask in `add`, not in Options");
}

/// Returns `fit(factors)` for the factor of each fold, whose state is `state_of(fold)`.
template <class StateOf, class Fit>
auto fit_folds(std::span<const Accumulator> folds, const Options& options, StateOf state_of, Fit fit) {
  const auto host = make_host_backend(Lease::threads_of(options.device));
  std::vector<RowFactor> factors;
  for (const Accumulator& fold : folds) {
    state_of(folds[0])->check_shape(fold.features(), fold.targets());
    factors.push_back(square_factor(state_of(fold)->whole(*host), fold.features(), *host));
  }
  return fit(std::move(factors));
}

/// Collective: rank 0 gives `finish` the rows of all ranks, and every rank gets the result. `settings` checks the
/// call's options, and returns those that must be the same on all ranks.
template <class Settings, class Finish>
auto across(Team& team, const AccumulatorState& state, Settings settings, Finish finish) {
  using Message = std::pair<Bytes, TeamRows>;
  const auto host = make_host_backend(1);
  Tree tree(team);
  auto gathered = tree.reduce([&] { return Message(settings(), TeamRows(state)); },
                              [&](Message& mine, const Message& other) {
                                if (mine.first != other.first)
                                  fail(ErrorCode::invalid_argument, "the ranks were given different options");
                                mine.second.merge(other.second, *host);
                              });
  const auto work = [&] { return finish(std::move(gathered).get().second.united(*host)); };
  using Answer = Outcome<decltype(work())>;
  const Bytes bytes = tree.broadcast(tree.rank() == 0 ? to_bytes(Answer::of("", work)) : Bytes());
  return Reader(bytes).take<Answer>().get();
}

/// Returns `body(passes, stream)` for the rows of an accumulator, or of all the team's if the options have one. `more`
/// are the call's other options.
template <class Body>
auto solve_rows(const AccumulatorState& state, const Options& options, const Bytes& more, Body body) {
  const auto finish = [&](const AccumulatorState& all) {
    const auto host = make_host_backend(Lease::threads_of(options.device));
    const std::optional<Stream> joined = all.shared ? std::optional(all.whole(*host)) : std::nullopt;
    const Stream& stream = joined ? *joined : all.own;
    FactorPasses passes(to_row_factor(stream.all(*host), *host), all.features, *host);
    return body(passes, stream);
  };
  const auto check = [&] {
    check_unweighted(options);
    check_has_terms(state.features, options);
  };
  if (options.team == nullptr) {
    check();
    return finish(state);
  }
  const auto settings = [&] {
    check();
    return to_bytes(shared_options(options), more);
  };
  return across(*options.team, state, settings, finish);
}

}  // namespace

Accumulator::Accumulator(Index features, Index targets) {
  guarded([&] {
    if (features < 0 || targets < 1)
      fail(ErrorCode::invalid_argument, "an accumulator cannot have ", features, " columns and ", targets, " targets");
    const Rows shape = Rows::of_shape(0, features, targets);
    const double m = static_cast<double>(features) + static_cast<double>(targets);
    check_memory(m * (1 + static_cast<double>(features)), shape);  // So that no count overflows.
    const Index height = stream_height(features, targets);
    check_memory(kFactorsInMemory * m * static_cast<double>(height), shape);
    state_ = std::make_unique<State>(State{{features, Stream(features + targets, height), {}}});
  });
}

Accumulator::Accumulator(const Accumulator& other) : state_(std::make_unique<State>(*other.state_)) {}
Accumulator::~Accumulator() = default;

Accumulator& Accumulator::operator=(const Accumulator& other) {
  if (this != &other) state_ = std::make_unique<State>(*other.state_);
  return *this;
}

Index Accumulator::features() const { return state_->features; }
Index Accumulator::targets() const { return state_->targets(); }
Index Accumulator::rows() const { return state_->own.rows() + (state_->shared ? state_->shared->rows.rows() : 0); }
double Accumulator::weight() const {
  return rounded(state_->own.weight() + (state_->shared ? state_->shared->rows.weight() : DoubleDouble{}));
}

void Accumulator::add(const MatrixView& x, const MatrixView& y, const std::optional<MatrixView>& weights,
                      const Device& device, const std::optional<Mask>& mask) {
  guarded([&] {
    const Rows rows = checked_problem(x, y, {.weights = weights, .mask = mask}, true);
    if (rows.count() == 0) return;
    state_->check_shape(x.cols, y.cols);
    const Work work = is_short(rows, state_->own.height()) ? Work::reading : Work::multiplying;
    with_cpu_fallback(device, rows, work, [&](const Device& chosen) {
      LocalPasses local(chosen, rows, work);
      RowPasses passes(local);
      state_->own.add(passes);
    });
  });
}

void Accumulator::merge(const Accumulator& other) {
  guarded([&] { state_->merge(*other.state_, *make_host_backend(1)); });
}

void Accumulator::merge_across(Team& team) {
  guarded([&] {
    const auto share = [](const AccumulatorState& all) { return share_all(all, *make_host_backend(1)); };
    const auto no_settings = [] { return Bytes(); };
    *state_ = {across(team, *state_, no_settings, share)};
  });
}

void Accumulator::decay(double factor) {
  guarded([&] {
    if (!(factor >= 0 && factor <= 1)) fail(ErrorCode::invalid_argument, "the decay must be from 0 to 1, not ", factor);
    std::optional<SharedRows> shared = state_->shared;
    if (shared) shared->rows.decay(factor);
    if (shared && shared->rows.rows() == 0) shared.reset();
    state_->own.decay(factor);
    state_->shared = std::move(shared);
  });
}

void Accumulator::reset() { *this = Accumulator(features(), targets()); }

Result Accumulator::solve(const Options& options) const {
  return guarded([&] {
    return solve_rows(*state_, options, {},
                      [&](FactorPasses& passes, const Stream& /*stream*/) { return solve_stream(passes, options); });
  });
}

Summary Accumulator::summarize(const Options& options, const SummaryOptions& summary) const {
  return guarded([&] {
    return solve_rows(*state_, options, shared_options(summary), [&](Passes& passes, const Stream& stream) {
      const Evidence evidence{nullptr, stream.decay_record ? &*stream.decay_record : nullptr, stream.unrecorded_rows,
                              stream.rows() + stream.rows_of_weight_zero};
      return linreg::summarize(passes, evidence, options, summary);
    });
  });
}

RidgeResult Accumulator::fit_ridge(std::span<const Accumulator> folds, const Options& options,
                                   const RidgeOptions& ridge) {
  return guarded([&] {
    check_unweighted(options);
    if (options.team != nullptr)
      fail(ErrorCode::invalid_argument, "fit_ridge on accumulators takes no team: call `merge_across` on each fold");
    if (folds.empty() || ridge.fold_labels.count > 0)
      fail(ErrorCode::invalid_argument, "the folds must be given as accumulators");
    check_has_features(folds[0].features(), "a ridge has nothing to penalise");
    return fit_folds(folds, options, std::mem_fn(&Accumulator::state_), [&](const std::vector<RowFactor>& factors) {
      return linreg::fit_ridge(factors, folds[0].features(), nullptr, options, ridge);
    });
  });
}

ConstrainedResult Accumulator::fit_constrained(const Options& options, const Constraints& constraints) const {
  return guarded([&] {
    return solve_rows(*state_, options, shared_options(constraints), [&](Passes& passes, const Stream& stream) {
      const RowFactor factor = square_factor(stream, features(), passes.host());
      return linreg::fit_constrained(passes, factor, options, constraints);
    });
  });
}

LassoResult Accumulator::fit_lasso(const Options& options, const LassoOptions& lasso) const {
  return guarded([&] {
    return solve_rows(*state_, options, shared_options(lasso), [&](Passes& passes, const Stream& stream) {
      return linreg::fit_lasso({square_factor(stream, features(), passes.host())}, features(), options, lasso);
    });
  });
}

LassoResult Accumulator::fit_lasso(std::span<const Accumulator> folds, const Options& options,
                                   const LassoOptions& lasso) {
  return guarded([&] {
    check_unweighted(options);
    if (options.team != nullptr)
      fail(ErrorCode::invalid_argument, "fit_lasso on several accumulators takes no team: call `merge_across` on each");
    if (folds.size() < 2) fail(ErrorCode::invalid_argument, "k-fold validation needs two accumulators or more");
    return fit_folds(folds, options, std::mem_fn(&Accumulator::state_), [&](std::vector<RowFactor> factors) {
      return linreg::fit_lasso(std::move(factors), folds[0].features(), options, lasso);
    });
  });
}

std::vector<std::byte> Accumulator::save() const {
  return guarded([&] { return to_checkpoint(*state_); });
}

Accumulator Accumulator::load(std::span<const std::byte> checkpoint) {
  return guarded([&] {
    Accumulator loaded(1, 1);
    *loaded.state_ = {from_checkpoint(checkpoint)};
    return loaded;
  });
}

}  // namespace linreg
