#include "api/accumulator_state.hpp"

#include <algorithm>
#include <random>

#include "base/errors.hpp"

namespace linreg {
namespace {

bool are_copies(const SharedRows& a, const SharedRows& b) {
  return a.stamp == b.stamp && a.rows.weight().high == b.rows.weight().high;
}

/// Both sets as one, with each row once.
std::optional<SharedRows> unite(std::optional<SharedRows> mine, const SharedRows& theirs, Backend& host) {
  if (!mine) return theirs;
  if (are_copies(*mine, theirs)) return mine;
  std::vector<std::uint64_t> origins;
  std::ranges::set_union(mine->origins, theirs.origins, std::back_inserter(origins));
  if (origins.size() < mine->origins.size() + theirs.origins.size()) {
    fail(ErrorCode::invalid_argument,
         "these accumulators hold rows from the same `merge_across`, but have decayed or merged differently since, so "
         "those rows would count twice: keep each rank's rows apart, and give the team to `solve`");
  }
  mine->rows.merge(theirs.rows, host);
  mine->stamp += theirs.stamp;
  mine->origins = std::move(origins);
  return mine;
}

}  // namespace

void AccumulatorState::check_shape(Index other_features, Index other_targets) const {
  if (other_features == features && other_targets == targets()) return;
  fail(ErrorCode::invalid_argument, "the accumulator has ", features, " columns and ", targets(), " targets, not ",
       other_features, " and ", other_targets);
}

Stream AccumulatorState::whole(Backend& host) const {
  if (!shared) return own;
  Stream both = shared->rows;
  both.merge(own, host);
  return both;
}

void AccumulatorState::merge(const AccumulatorState& other, Backend& host) {
  check_shape(other.features, other.targets());
  std::optional<SharedRows> united = other.shared ? unite(shared, *other.shared, host) : std::nullopt;
  own.merge(other.own, host);
  if (united) shared = std::move(united);
}

TeamRows::TeamRows(const AccumulatorState& state) : unshared{state.features, state.own, {}} {
  if (state.shared) sets.push_back(*state.shared);
}

void TeamRows::merge(const TeamRows& other, Backend& host) {
  unshared.merge(other.unshared, host);
  for (const SharedRows& set : other.sets) {
    if (std::ranges::none_of(sets, [&](const SharedRows& known) { return are_copies(known, set); }))
      sets.push_back(set);
  }
}

AccumulatorState TeamRows::united(Backend& host) const {
  AccumulatorState state = unshared;
  for (const SharedRows& set : sets) state.shared = unite(std::move(state.shared), set, host);
  return state;
}

AccumulatorState share_all(const AccumulatorState& state, Backend& host) {
  std::random_device entropy;
  const std::uint64_t stamp = std::uniform_int_distribution<std::uint64_t>()(entropy);
  return {state.features, state.own.cleared(),
          SharedRows{state.whole(host), stamp, state.shared ? state.shared->origins : std::vector{stamp}}};
}

}  // namespace linreg
