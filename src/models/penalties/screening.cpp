#include "models/penalties/screening.hpp"

#include "data/checks.hpp"
#include "models/penalties/active_set.hpp"
#include "models/penalties/coordinate_descent.hpp"

namespace linreg::penalties {
namespace {

/// A working set has this many columns besides those in use, or as many again; or a third as many, where its size
/// grows with their square.
constexpr Index kLeastCandidates = 256;
/// A pass checks this many points in little more time than one.
constexpr Index kMostInBatch = 12;
/// After so many passes that accept no point, columns only join the working set, so that it cannot cycle.
constexpr int kMostFailures = 4;

/// Some columns of a design, each in a slot, and their solver. All other coefficients are at rest.
class WorkingSet {
 public:
  /// With `is_gram` it holds only their products, and the rest must be zero. Its solver may then throw NeedsColumns.
  WorkingSet(const Design& design, Index target, const Terms& terms, Vector start, bool is_gram, const Workers& workers)
      : design_(design),
        target_(target),
        terms_(terms),
        target_length_(design.lengths[design.features() + target]),
        v_(std::move(start)),
        is_in_(terms.size()),
        values_(is_gram ? 0 : design.factor->height(), 0),
        columns_{values_, is_gram, {}},
        solver_(columns_, workers.host, workers.rank_tolerance) {
    const Vector rest = Vector::NullaryExpr(v_.size(), [&](Index j) { return terms[j].rest(); });
    offset_ = design.factor->residuals(rest, target, workers.host);
  }

  [[nodiscard]] const Vector& coefficients() const { return v_; }
  [[nodiscard]] bool contains(Index j) const { return is_in_[j]; }
  [[nodiscard]] const Indices& members() const { return members_; }
  [[nodiscard]] bool is_gram() const { return columns_.is_gram; }
  [[nodiscard]] ActiveSet& solver() { return solver_; }

  /// Holds the columns that are in use, and those of the highest scores. Others keep their slots if they must stay.
  void choose(const Vector& scores, bool may_leave) {
    std::vector<bool> is_wanted(v_.size());
    for (const Index slot : solver_.free_columns()) is_wanted[members_[slot]] = true;
    Indices others;
    Index in_use = 0;
    for (Index j = 0; j < v_.size(); ++j) {
      is_wanted[j] = is_wanted[j] || v_[j] != terms_[j].rest();
      in_use += is_wanted[j] ? 1 : 0;
      is_wanted[j] = is_wanted[j] || (is_in_[j] && !may_leave);
      if (!is_wanted[j]) others.push_back(j);
    }
    const Index count = std::min(std::max(kLeastCandidates, is_gram() ? in_use / 3 : in_use), std::ssize(others));
    std::ranges::nth_element(others, others.begin() + count,
                             [&](Index a, Index b) { return std::pair(scores[b], a) < std::pair(scores[a], b); });
    for (const Index j : std::span(others).first(count)) is_wanted[j] = true;
    replace(is_wanted);
  }

  void solve(Strength strength) {
    Terms terms;
    for (const Index j : members_) terms.push_back(terms_[j].times(strength));
    solver_.solve(std::move(terms));
    v_(members_) = solver_.coefficients();
  }

 private:
  void replace(const std::vector<bool>& is_wanted) {
    Indices entering;
    for (Index j = 0; j < v_.size(); ++j) {
      if (is_wanted[j] && !is_in_[j]) entering.push_back(j);
    }
    Indices slots;
    for (Index slot = 0; slot < std::ssize(members_) && slots.size() < entering.size(); ++slot) {
      const Index j = members_[slot];
      if (is_wanted[j]) continue;
      if (v_[j] != 0) offset_ += v_[j] * values_.col(slot);
      is_in_[j] = false;
      slots.push_back(slot);
    }
    for (; slots.size() < entering.size(); members_.push_back(0)) slots.push_back(std::ssize(members_));
    for (std::size_t i = 0; i < entering.size(); ++i) is_in_[members_[slots[i]] = entering[i]] = true;
    const Index count = std::ssize(members_);
    check_memory(static_cast<double>(columns_.is_gram ? 6 * count : 2 * values_.rows()) * static_cast<double>(count),
                 Rows::of_shape(design_.factor->height(), v_.size(), 1));
    columns_.lengths = design_.lengths(members_);
    if (columns_.is_gram) {
      if (!entering.empty()) {
        values_ = {};
        values_ = design_.factor->products(members_, target_);
      }
      solver_.reset(v_(members_), -values_.col(count), target_length_);
      return;
    }
    values_.conservativeResize(Eigen::NoChange, count);
    const Matrix fresh = design_.factor->columns(entering);
    for (Index i = 0; i < fresh.cols(); ++i) {
      values_.col(slots[i]) = fresh.col(i);
      if (const double rest = terms_[entering[i]].rest(); rest != 0) offset_ -= rest * fresh.col(i);
    }
    solver_.reset(v_(members_), offset_, std::max(target_length_, offset_.norm()));
  }

  const Design& design_;
  Index target_;
  const Terms& terms_;
  double target_length_;
  Vector v_;
  std::vector<bool> is_in_;
  Indices members_;
  Matrix values_;  // The members, or their products.
  Vector offset_;  // The residual with the members at zero.
  Columns columns_;
  ActiveSet solver_;
};

class Screening {
 public:
  Screening(const Design& design, Index target, const Terms& terms, const std::vector<Strength>& strengths,
            WorkingSet& set)
      : design_(design), target_(target), terms_(terms), strengths_(strengths), set_(set) {}

  /// Ranks the columns for the points up to `last`, given the gradients of the last pass. The gradient is piecewise
  /// linear in the lasso's penalty, so the last two predict it better than the strong rule's bound does (Tibshirani and
  /// others, 2012).
  [[nodiscard]] Vector scores(Index last) const {
    Vector ahead = newest_;
    if (previous_.size() > 0) {
      const double covered = strengths_[newest_point_].l1 - strengths_[newest_point_ - 1].l1;
      const double ratio = (strengths_[last].l1 - strengths_[newest_point_].l1) / covered;
      if (ratio > 0 && ratio <= kMostInBatch) ahead += ratio * (newest_ - previous_);
    }
    Vector found = gains(ahead, last);
    return failed_.size() > 0 ? found.cwiseMax(failed_) : found;
  }

  void start(Vector gradient) { newest_ = std::move(gradient); }

  /// Solves some points, and records those that hold for all columns. Returns how many.
  Index try_points(Index first, Index count, const Record& record) {
    std::vector<Solution> found;
    std::vector<double> noises;
    Matrix residuals(set_.is_gram() ? 0 : design_.factor->height(), count);
    Matrix tried(design_.features(), count);
    for (Index i = 0; i < count; ++i) {
      set_.solve(strengths_[first + i]);
      const ActiveSet& solver = set_.solver();
      found.push_back({set_.coefficients(), solver.gradient(), solver.squares()});
      noises.push_back(solver.noise({}, 0, 1));
      residuals.col(i) = solver.residual();
      tried.col(i) = set_.coefficients();
    }
    const Matrix gradients = design_.factor->gradients(tried, residuals, target_);
    failed_ = {};
    Index accepted = 0;
    for (Index i = 0; i < count; ++i) {
      Solution& solution = found[i];
      const Vector of_members = std::exchange(solution.gradient, gradients.col(i));
      solution.gradient(set_.members()) = of_members;
      if (accepted == i) {
        const Terms terms = scaled(terms_, strengths_[first + i]);
        if (holds(terms, solution, noises[i])) {
          record(first + accepted++, terms, solution);
          continue;
        }
      }
      const Vector more = gains(solution.gradient, first + i);
      failed_ = failed_.size() > 0 ? failed_.cwiseMax(more) : more;
    }
    previous_ = count > 1 ? gradients.col(count - 2) : first == newest_point_ + 1 && first > 0 ? newest_ : Vector();
    newest_ = gradients.col(count - 1);
    newest_point_ = first + count - 1;
    return accepted;
  }

 private:
  [[nodiscard]] bool holds(const Terms& terms, const Solution& at, double noise) const {
    for (Index j = 0; j < design_.features(); ++j) {
      const double v = at.coefficients[j];
      const double allowed = 2 * (noise * design_.lengths[j] + kSlopeNoise * terms[j].slope_size(v));
      if (!set_.contains(j) && terms[j].gain(v, at.gradient[j]) > allowed) return false;
    }
    return true;
  }

  /// How far each coefficient at rest is from its optimality condition, for a column of unit length.
  [[nodiscard]] Vector gains(const Vector& gradient, Index point) const {
    Vector found(gradient.size());
    for (Index j = 0; j < found.size(); ++j) {
      const double gain = terms_[j].times(strengths_[point]).gain(terms_[j].rest(), gradient[j]);
      found[j] = design_.lengths[j] > 0 ? gain / design_.lengths[j] : gain > 0 ? kInfinity : -kInfinity;
    }
    return found;
  }

  const Design& design_;
  Index target_;
  const Terms& terms_;
  const std::vector<Strength>& strengths_;
  WorkingSet& set_;
  Vector newest_, previous_;  // The gradients at the last point that was tried, and at the one before it.
  Index newest_point_ = 0;
  Vector failed_;  // The largest gains among the points that were not accepted.
};

/// Whether the dual's matrix, of the order of the rows, would be well smaller than the factor of the free columns.
bool suits_dual(const Design& design, const Terms& terms, Strength strength, const Vector& v) {
  Index count = 0;
  for (Index j = 0; j < v.size(); ++j) count += terms[j].l2 > 0 && v[j] != 0 && terms[j].is_smooth_at(v[j]) ? 1 : 0;
  return strength.l2 > 0 && 2 * count > 3 * design.factor->height();
}

/// The wanted points of a path, and others that lead down to them.
struct Route {
  /// A long jump down the lasso's path takes more steps than short ones do together (Friedman, Hastie and Tibshirani,
  /// 2010): its working sets fill up with columns that must leave again. `gradient` is that at `start`.
  Route(const Terms& terms, const std::vector<Strength>& wanted, const Vector& start, const Vector& gradient) {
    constexpr double kLongJump = 30;
    constexpr double kFirstShare = 0.3;
    // Few columns change places below the first of these shares of the largest useful penalty, and none below the
    // second.
    constexpr double kCalmShare = 3e-3;
    constexpr double kLastShare = 1e-6;
    constexpr double kShortStep = 0.8;
    constexpr double kLongStep = 0.4;
    double top = 0;
    for (Index j = 0; j < start.size(); ++j) {
      if (terms[j].l1 > 0) top = std::max(top, terms[j].times({0, 0}).gain(start[j], gradient[j]) / terms[j].l1);
    }
    double from = top;
    for (Index point = 0; point < std::ssize(wanted); ++point) {
      const auto [l1, l2] = wanted[point];
      const bool is_far = l1 > 0 && l2 <= l1 && kLongJump * l1 < from && std::isfinite(top);
      for (double between = kFirstShare * from; is_far && between > std::max(l1 / kShortStep, kLastShare * top);) {
        strengths.push_back({between, l2});
        points.emplace_back();
        between *= between > kCalmShare * top ? kShortStep : kLongStep;
      }
      strengths.push_back(wanted[point]);
      points.emplace_back(point);
      from = std::min(top, l1);
    }
  }

  std::vector<Strength> strengths;
  std::vector<std::optional<Index>> points;  ///< The place of each among the wanted ones.
};

}  // namespace

Index solve_screened(const Design& design, Index target, const Terms& terms, const std::vector<Strength>& wanted,
                     Vector start, const Workers& workers, const Record& take) {
  Vector gradient = design.factor->gradients(start, design.factor->residuals(start, target, workers.host), target);
  const Route route(terms, wanted, start, gradient);
  const std::vector<Strength>& strengths = route.strengths;
  const Record record = [&](Index place, const Terms& scaled_terms, const Solution& solution) {
    if (const std::optional<Index> point = route.points[place]) take(*point, scaled_terms, solution);
  };
  const Index points = std::ssize(strengths);
  Index steps = 0;
  bool dual_has_failed = false;
  bool uses_products = design.factor->is_sparse() && workers.rank_tolerance < Face::kLeastGramPivot &&
                       std::ranges::all_of(terms, [](const Term& term) { return term.rest() == 0; });
  const auto prefers_dual = [&](Index point, const Vector& v) {
    return !dual_has_failed && suits_dual(design, terms, strengths[point], v);
  };
  bool may_sweep = uses_products;
  const auto prefers_sweeps = [&](const Vector& v) { return may_sweep && suits_coordinate_descent(design, terms, v); };
  for (Index next = 0; next < points;) {
    if (prefers_sweeps(start)) {
      Index point = next;
      while (!route.points[point]) ++point;  // Sweeps need no points on the way.
      const Terms now = scaled(terms, strengths[point]);
      const std::optional<Solution> found = solve_by_coordinates(design, target, now, start, steps);
      may_sweep = found.has_value();
      if (!found) continue;
      record(point, now, *found);
      next = point + 1;
      start = found->coefficients;
      gradient = found->gradient;
      continue;
    }
    if (prefers_dual(next, start)) {
      const Terms now = scaled(terms, strengths[next]);
      const std::optional<Solution> found = solve_dual(design, target, now, start, workers.host, steps);
      dual_has_failed = !found;
      if (!found) continue;
      record(next++, now, *found);
      start = found->coefficients;
      gradient = found->gradient;
      continue;
    }
    WorkingSet set(design, target, terms, start, uses_products, workers);
    Screening screening(design, target, terms, strengths, set);
    screening.start(gradient);
    Index batch = kMostInBatch;
    try {
      for (int failures = 0;
           next < points && !prefers_dual(next, set.coefficients()) && !prefers_sweeps(set.coefficients());) {
        const Index count = std::min(batch, points - next);
        set.choose(screening.scores(next + count - 1), failures < kMostFailures);
        const Index accepted = screening.try_points(next, count, record);
        next += accepted;
        failures = accepted > 0 ? 0 : failures + 1;
        batch = accepted == count ? std::min(count + 2, kMostInBatch) : std::max(accepted, (count + 1) / 2);
      }
    } catch (const NeedsColumns&) {
      uses_products = false;
    }
    steps += set.solver().take_steps();
    start = set.coefficients();
  }
  return steps;
}

}  // namespace linreg::penalties
