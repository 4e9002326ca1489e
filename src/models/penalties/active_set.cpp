#include "models/penalties/active_set.hpp"

#include "backend/accuracy.hpp"
#include "backend/rank_rule.hpp"
#include "base/errors.hpp"
#include "base/interrupt.hpp"

namespace linreg::penalties {
namespace {

/// A solution from the Gram matrix errs by the roundoff times the norm of its inverse. Up to this, that is within the
/// accuracy contract.
constexpr double kMostGramInverse = kContractError / kRoundoff;
/// Up to this norm, a factor from inner products gains seven digits in a step of refinement on the columns.
constexpr double kMostCholeskyInverse = 1e9;
/// With a pivot under this, one Newton step may leave an error that the slopes are too small to show.
constexpr double kWeakPivot = 0.03;
/// Of the columns that are set free together, only the first may have a smaller pivot than this.
constexpr double kLeastSharedPivot = 1e-6;
/// A step with a smaller pivot than this runs along a dependency, and its rounding swamps all that is left of it.
constexpr double kSingularPivot = 1e-9;
/// A Gram matrix cannot tell a pivot under this from zero.
constexpr double kUnresolvedPivot = 1e-6;
/// Beside such a pivot, a slope of this share of its terms asks for a step a hundred times as long as the fit.
constexpr double kSureGain = 100 * kUnresolvedPivot * kUnresolvedPivot;
/// So many columns are set free at once, or half as many as are free already.
constexpr Index kLeastBatch = 8;
/// Lawson and Hanson allow three rounds for each column. After so many, it stops chasing slopes that are small beside
/// b.
constexpr Index kUsualRounds = 3;
/// This only guards against cycles.
constexpr Index kMostRounds = 30;

}  // namespace

void ActiveSet::reset(Vector start, Vector offset, double target_length) {
  v_ = std::move(start);
  offset_ = std::move(offset);
  target_length_ = target_length;
  signs_.resize(v_.size());
  travel_ = kInfinity;
  evaluate();
}

double ActiveSet::limit(Index j, double direction) const {
  const Term& term = terms_[j];
  const bool meets_kink = term.l1 > 0 && direction * signs_[j] < 0;
  if (direction > 0) return meets_kink ? std::min(term.upper, 0.0) : term.upper;
  return meets_kink ? std::max(term.lower, 0.0) : term.lower;
}

// The residual is updated by each step, and not computed afresh. It is then the exact one for a b that has moved by
// its rounding, and slopes are resolved to a share of the residual, however much smaller than b that is.
void ActiveSet::evaluate() {
  size_ = target_length_ + v_.cwiseAbs().dot(all_.lengths);
  if (all_.is_gram || travel_ > 4 * size_) {
    Vector& sum = all_.is_gram ? g_ : r_;
    sum = offset_;
    for (Index j = 0; j < v_.size(); ++j) {
      if (v_[j] != 0) sum += v_[j] * all_.values.col(j);
    }
    travel_ = 0;
  }
  noise_ = kSlopeNoise * size_;
  if (all_.is_gram) {
    squares_ = std::max(0.0, target_length_ * target_length_ + v_.dot(g_ + offset_));
    return;
  }
  g_.noalias() = all_.values.transpose() * r_;
  squares_ = r_.squaredNorm();
  if (!is_settling_ && std::sqrt(squares_) > noise_) noise_ = std::min(noise_, kFactorNoise * std::sqrt(squares_));
}

double ActiveSet::objective() const {
  double sum = squares_ / 2;
  for (Index j = 0; j < v_.size(); ++j) sum += terms_[j].value(v_[j]);
  return sum;
}

/// Keeps so many columns of the factor, and sets free all others that lie between their bounds.
void ActiveSet::refactor(Index valid) {
  if (valid < face_.size()) is_condition_known_ = false;
  face_.keep_first(valid);
  states_.assign(v_.size(), State::held);
  for (const Index j : face_.columns()) states_[j] = State::free;
  Indices inside;
  for (Index j = 0; j < v_.size(); ++j) {
    signs_[j] = v_[j] < 0 ? -1 : 1;
    if (states_[j] == State::held && (v_[j] == 0 ? terms_[j].is_smooth() : terms_[j].is_smooth_at(v_[j])))
      inside.push_back(j);
  }
  // Columns that are always free come first, so that the next target finds their factor ready.
  std::ranges::stable_partition(inside, [&](Index j) { return terms_[j].is_smooth(); });
  set_free(inside, false);
  steps_on_face_ = 0;
}

void ActiveSet::set_free(const Indices& candidates, bool must_gain) {
  const Index old = face_.size();
  const bool is_accurate = all_.is_gram || (!is_careful_ && face_.weakest() > Face::kLeastGramPivot);
  if (is_accurate) face_.append(candidates, terms_);
  // Pivots that are each large enough can still make a factor that inner products do not resolve.
  if (is_accurate && !all_.is_gram && face_.size() > old && face_.weakest() < kWeakPivot &&
      face_.inverse_norm() > kMostCholeskyInverse)
    face_.keep_first(old);
  for (Index i = old; i < face_.size(); ++i) states_[face_.columns()[i]] = State::free;
  if (must_gain && face_.size() == old && all_.is_gram) exchange(candidates[0]);
  if (!all_.is_gram && (!must_gain || face_.size() == old)) {
    for (const Index j : candidates) {
      poll_interrupt();
      if (states_[j] != State::free && !set_free_carefully(j, must_gain, face_.size() == old)) break;
    }
  }
  if (face_.size() > old) is_condition_known_ = false;
}

/// Sets free a column that the Gram matrix shows to depend on the free ones, so that it takes the place of one as in
/// `set_free_carefully`. Its true pivot does not matter, as long as the step meets a bound.
void ActiveSet::exchange(Index j) {
  const auto [above, pivot, spread] = face_.remainder(j, terms_[j].l2);
  if (!(pivot <= kUnresolvedPivot * all_.lengths[j] && gain(j) > kSureGain * size_ * spread)) throw NeedsColumns();
  face_.append(j, terms_[j].l2, above, kSingularPivot / 2 * all_.lengths[j]);
  states_[j] = State::free;
}

/// Returns whether more columns may follow.
bool ActiveSet::set_free_carefully(Index j, bool must_gain, bool is_first) {
  const auto [above, pivot, spread] = face_.remainder(j, terms_[j].l2);
  const double least = std::max(kFactorNoise * spread, rank_tolerance_ * all_.lengths[j]);
  const bool is_dependent = !(pivot > least);
  const bool is_weak = is_dependent || pivot < kLeastSharedPivot * all_.lengths[j];
  if (is_dependent && (!must_gain || spread == 0)) return true;
  if (must_gain && is_weak && !is_first) return false;
  // Along a dependency the fit stays as it is, and only the penalty can fall. The step is then so long that it meets a
  // bound, and the column takes the place of the one that stops there, as in the simplex method.
  if (is_dependent && gain(j) <= least * std::sqrt(squares_) + noise(j) * spread / all_.lengths[j]) {
    states_[j] = State::dependent;
    return true;
  }
  face_.append(j, terms_[j].l2, above, std::max(pivot, kFactorNoise * spread));
  states_[j] = State::free;
  return !must_gain || !is_weak;
}

void ActiveSet::hold(Index place, Vector& along) {
  states_[face_.columns()[place]] = State::held;
  face_.remove(place, along);
}

Indices ActiveSet::violators(Index most) const {
  std::vector<std::pair<double, Index>> ranked;
  for (Index j = 0; j < v_.size(); ++j) {
    if (states_[j] == State::held && gain(j) > 2 * noise(j))
      ranked.emplace_back(-gain(j) / std::sqrt(all_.lengths[j] * all_.lengths[j] + terms_[j].l2), j);
  }
  std::ranges::sort(ranked);
  Indices chosen;
  for (Index i = 0; i < std::min(most, std::ssize(ranked)); ++i) chosen.push_back(ranked[i].second);
  return chosen;
}

/// The largest slope of a free coefficient, as a multiple of its rounding.
double ActiveSet::face_excess() const {
  double excess = 0;
  for (const Index j : face_.columns()) {
    const double slope = std::abs(terms_[j].slope(v_[j], g_[j], signs_[j]));
    if (slope > excess * noise(j)) excess = slope / noise(j);
  }
  return excess;
}

/// Takes Newton steps until one meets no bound.
void ActiveSet::descend() {
  const Vector start = v_;
  const bool is_singular = face_.weakest() < kSingularPivot;
  // R times the step. A part of the step scales it, and the loss of a column only rotates it.
  Vector along(face_.size());
  for (Index i = 0; i < face_.size(); ++i) {
    const Index j = face_.columns()[i];
    along[i] = -terms_[j].slope(v_[j], g_[j], signs_[j]);
  }
  face_.solve(along, Transpose::yes);
  for (++steps_on_face_; face_.size() > 0;) {
    poll_interrupt();
    ++steps_;
    Vector step = along;
    face_.solve(step, Transpose::no);
    Vector shares = Vector::Constant(step.size(), kInfinity);
    for (Index i = 0; i < step.size(); ++i) {
      const Index j = face_.columns()[i];
      if (step[i] != 0) shares[i] = (limit(j, step[i]) - v_[j]) / step[i];
    }
    const double share = std::min(1.0, shares.minCoeff());
    along *= 1 - share;
    for (Index i = step.size(); i-- > 0;) {
      const Index j = face_.columns()[i];
      v_[j] = std::clamp(v_[j] + share * step[i], limit(j, -1), limit(j, 1));
      if (shares[i] > share) continue;
      v_[j] = limit(j, step[i]);
      hold(i, along);
      steps_on_face_ = 1;
    }
    if (face_.size() == step.size()) break;
    // A column that was dependent may no longer be.
    if (share > 0) std::ranges::replace(states_, State::dependent, State::held);
    if (is_singular && share > 0) {
      steps_on_face_ = 0;
      break;
    }
  }
  if (is_singular && all_.is_gram && face_.weakest() < kUnresolvedPivot) throw NeedsColumns();
  for (Index j = 0; j < v_.size() && !all_.is_gram; ++j) {
    if (v_[j] == start[j]) continue;
    r_ += (v_[j] - start[j]) * all_.values.col(j);
    travel_ += std::abs(v_[j] - start[j]) * all_.lengths[j];
  }
  evaluate();
}

void ActiveSet::solve(Terms terms) {
  terms_ = std::move(terms);
  Index valid = 0;
  for (const Index j : face_.columns()) {
    if (face_.ridge(valid) != terms_[j].l2 || !terms_[j].is_smooth_at(v_[j])) break;
    ++valid;
  }
  refactor(valid);
  most_objective_ = objective() * (1 + kMostSlope) + kMostSlope * size_ * size_;

  bool one_by_one = false;
  double last_excess = kInfinity;
  const Index scale = std::min(v_.size(), all_.values.rows()) + kLeastBatch;
  for (Index round = 0; round < kMostRounds * (v_.size() + kLeastBatch); ++round) {
    is_settling_ = round > kUsualRounds * scale + v_.size();
    const double excess = face_excess();
    if (face_.size() > 0 && (steps_on_face_ == 0 || excess > 1)) {
      if (steps_on_face_ < 2 || converges(excess, last_excess)) {
        last_excess = excess;
        descend();
        continue;
      }
      if (all_.is_gram) throw NeedsColumns();
      if (!std::exchange(is_careful_, true)) {
        refactor(0);
        continue;
      }
    }

    const Indices entering = violators(one_by_one ? 1 : std::max(kLeastBatch, face_.size() / 2));
    if (entering.empty()) {
      if (steps_on_face_ >= 2 || face_.weakest() > kWeakPivot) return finish();
      last_excess = kInfinity;
      descend();
      continue;
    }
    for (const Index j : entering) {
      if (v_[j] == 0) signs_[j] = terms_[j].gain_up(0, g_[j]) > 0 ? 1 : -1;
    }
    const Vector before = v_(entering);
    const Index old = face_.size();
    set_free(entering, true);
    if (face_.size() == old) continue;
    steps_on_face_ = 0;
    descend();
    one_by_one = v_(entering) == before;
    if (!one_by_one) {
      std::ranges::replace(states_, State::stuck, State::held);
    } else if (entering.size() == 1 && states_[entering[0]] == State::held) {
      states_[entering[0]] = State::stuck;
    }
  }
  finish();
}

/// Puts coefficients that are within rounding of a bound on it, and checks the result.
void ActiveSet::finish() {
  for (Index i = face_.size(); i-- > 0;) {
    const Index j = face_.columns()[i];
    const double curvature = all_.lengths[j] * all_.lengths[j] + terms_[j].l2;
    for (const double end : {limit(j, -1), limit(j, 1)}) {
      if (!(std::abs(v_[j] - end) * curvature <= kSlopeNoise * slope_size(j))) continue;
      if (!all_.is_gram) r_ += (end - v_[j]) * all_.values.col(j);
      v_[j] = end;
      Vector unused = Vector::Zero(face_.size());
      hold(i, unused);
      break;
    }
  }
  for (Index j = 0; j < v_.size(); ++j) {
    if (states_[j] != State::dependent && !(gain(j) <= kMostSlope * slope_size(j))) give_up();
  }
  if (!(objective() <= most_objective_)) give_up();
  if (!all_.is_gram) return;
  if (!std::exchange(is_condition_known_, true) && face_.inverse_norm() > kMostGramInverse) throw NeedsColumns();
  // Beside a residual that is nearly zero, a slope within the Gram matrix's rounding may still be real.
  for (Index j = 0; j < v_.size() && squares_ < kMostSlope * size_ * size_; ++j) {
    if (states_[j] != State::free && all_.lengths[j] > 0 && gain(j) > -noise(j)) throw NeedsColumns();
  }
}

void ActiveSet::give_up() const {
  if (all_.is_gram) throw NeedsColumns();
  fail(ErrorCode::not_converged, "the optimality conditions do not hold to ", kMostSlope, " after ", steps_,
       " steps: the columns are too nearly dependent for f64. Set rank_tolerance to 1e-10, or add a ridge");
}

}  // namespace linreg::penalties
