#include "models/penalties/coordinate_descent.hpp"

#include <random>

#include "base/interrupt.hpp"
#include "models/penalties/sparse_columns.hpp"

namespace linreg::penalties {
namespace {

/// Well-conditioned columns take about so many sweeps, and as much time as so many passes over X for the copy by
/// columns and the checks.
constexpr double kUsualSweeps = 80;
constexpr double kUsualPasses = 15;
/// Each sweep gains about the least eigenvalue of the free columns' correlations. Within this many sweeps, that is
/// large enough for slopes at `kSweepNoise` to leave the accuracy of QR.
constexpr Index kMostSweeps = 2000;
/// Slopes must fall to ten roundoffs of the sizes of their parts, since no Newton step follows that would do better.
/// The last sweeps go on while they still gain.
constexpr double kSweepNoise = kSlopeNoise / 10;
/// All columns are checked again when the slopes of those in use have fallen by this factor.
constexpr double kFallBetweenChecks = 1e-3;
/// A random vector with entries up to 1 must shrink to this, which is also about the chance that it misses a
/// dependency.
constexpr double kLeastProbeEntry = 1e-5;

/// The time for the Gram matrix and the factor of so many columns, in units of one entry's share of a sweep. Measured
/// on Zen 5, where that takes about 2 ns.
double cost_of_face(Index free) {
  const auto f = static_cast<double>(free);
  return f * f * (30 + f / 120);
}

Indices free_among(const Terms& terms, const Vector& v) {
  Indices free = first_indices(v.size());
  std::erase_if(free, [&](Index j) { return !terms[j].is_smooth_at(v[j]); });
  return free;
}

/// The residual of A v - b is t - roots * (means . v), where t = S v - b, so that a step changes only a column's
/// entries.
class Sweeper {
 public:
  Sweeper(const Design& design, const Terms& terms, Vector start, Vector target)
      : a_(*design.factor->unit_columns()),
        lengths_(design.lengths),
        terms_(terms),
        v_(std::move(start)),
        b_(std::move(target)),
        weight_(a_.roots.squaredNorm()) {
    refresh();
  }

  /// Takes the rounding of earlier steps out of the residual.
  void refresh() {
    t_ = -b_;
    offset_ = 0;
    for (Index j = 0; j < v_.size(); ++j) {
      if (v_[j] != 0) add(j, v_[j]);
    }
  }

  [[nodiscard]] const Vector& coefficients() const { return v_; }
  [[nodiscard]] double squares() const { return (t_ - offset_ * a_.roots).squaredNorm(); }

  [[nodiscard]] double slope(Index j) const {
    std::array<double, 4> sums{};
    const auto term = [&](Index entry) { return a_.values[entry] * t_[a_.rows[entry]]; };
    Index entry = a_.starts[j];
    for (const Index end = a_.starts[j + 1]; entry + 4 <= end; entry += 4) {
      for (int i = 0; i < 4; ++i) sums[i] += term(entry + i);
    }
    for (; entry < a_.starts[j + 1]; ++entry) sums[0] += term(entry);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]) - weight_ * a_.means[j] * offset_;
  }

  /// Minimises along each of these columns in turn. Returns the largest gain that it met, over its `noise`.
  template <class Noise>
  double sweep(const Indices& columns, Noise noise) {
    poll_interrupt();
    double excess = 0;
    for (const Index j : columns) {
      const Term& term = terms_[j];
      const double g = slope(j);
      const double gain = term.gain(v_[j], g);
      if (!(gain > 0)) continue;
      excess = std::max(excess, gain / noise(j));
      const double square = lengths_[j] * lengths_[j];
      const Term along{term.l1, term.l2 + square, 0, term.lower, term.upper};
      const double next = along.l2 > 0 ? along.minimiser(g - square * v_[j] - term.l2 * term.prior) : 0;
      add(j, next - std::exchange(v_[j], next));
    }
    return excess;
  }

 private:
  void add(Index j, double step) {
    for (Index entry = a_.starts[j], end = a_.starts[j + 1]; entry < end; ++entry)
      t_[a_.rows[entry]] += step * a_.values[entry];
    offset_ += step * a_.means[j];
  }

  const UnitColumns& a_;
  const Vector& lengths_;
  const Terms& terms_;
  Vector v_, b_, t_;
  double weight_;
  double offset_ = 0;
};

/// Counts the work of one solve against that of a factor.
struct SweepBudget {
  /// Returns whether a sweep of these columns is still worth making.
  bool allows(const UnitColumns& a, const Indices& columns) {
    spent += a.cost_of(columns);
    return ++sweeps <= kMostSweeps && spent <= cost_of_face(std::ssize(columns));
  }

  double spent = 0;
  Index sweeps = 0;
};

/// Small slopes mean small errors only if so. Sweeps without a target then bring a random vector to zero.
bool are_well_conditioned(const Design& design, const Terms& terms, const Indices& free, SweepBudget& budget) {
  Terms ridges(terms.size());
  Vector probe = Vector::Zero(design.features());
  std::mt19937_64 random(free.size());
  for (const Index j : free) {
    ridges[j].l2 = terms[j].l2;
    if (design.lengths[j] > 0) probe[j] = std::ldexp(static_cast<double>(random()), -63) - 1;
  }
  Sweeper sweeper(design, ridges, std::move(probe), Vector::Zero(design.factor->height()));
  while (!sweeper.coefficients()(free).isZero(kLeastProbeEntry)) {
    if (!budget.allows(*design.factor->unit_columns(), free)) return false;
    sweeper.sweep(free, [](Index /*j*/) { return 1.0; });
  }
  return true;
}

/// Those in use, and then those that gain more than their `noise`, the best first. Of repeated columns without a ridge,
/// which have the same gain to the last bit and the same first row, only one may be in use.
template <class Noise>
Indices columns_to_sweep(const UnitColumns& a, const Terms& terms, const Solution& at, Noise noise) {
  const auto key_of = [&](Index j) {
    return std::pair(-terms[j].gain(at.coefficients[j], at.gradient[j]),
                     a.starts[j] < a.starts[j + 1] ? Index{a.rows[a.starts[j]]} : -1 - j);
  };
  using Key = std::pair<double, Index>;
  std::vector<Key> in_use;
  std::vector<std::pair<Key, Index>> entering;
  Indices columns;
  for (Index j = 0; j < at.gradient.size(); ++j) {
    if (at.coefficients[j] != 0) {
      columns.push_back(j);
      in_use.push_back(key_of(j));
    } else if (const Key key = key_of(j); - key.first > noise(j)) {
      entering.emplace_back(key, j);
    }
  }
  std::ranges::sort(in_use);
  std::ranges::sort(entering);
  for (std::size_t i = 0; i < entering.size(); ++i) {
    const auto& [key, j] = entering[i];
    const bool repeats = (i > 0 && entering[i - 1].first == key) || std::ranges::binary_search(in_use, key);
    if (!repeats || terms[j].l2 > 0) columns.push_back(j);
  }
  return columns;
}

}  // namespace

bool suits_coordinate_descent(const Design& design, const Terms& terms, const Vector& v) {
  const std::optional<Index> entries = design.factor->entries_on_host();
  if (!entries) return false;
  const Indices free = free_among(terms, v);
  const double left = cost_of_face(std::ssize(free)) - kUsualPasses * static_cast<double>(*entries + v.size());
  return left > 0 && left > kUsualSweeps * design.factor->unit_columns()->cost_of(free);
}

std::optional<Solution> solve_by_coordinates(const Design& design, Index target, const Terms& terms, Vector start,
                                             Index& steps) {
  const Index d = design.features();
  const UnitColumns& a = *design.factor->unit_columns();
  Sweeper sweeper(design, terms, std::move(start), design.factor->columns({d + target}));
  const Vector& v = sweeper.coefficients();
  SweepBudget budget;
  for (;; sweeper.refresh()) {
    Solution at{v, Vector::NullaryExpr(d, [&](Index j) { return sweeper.slope(j); }), sweeper.squares()};
    if (!at.gradient.allFinite()) return std::nullopt;
    const double size = design.lengths[d + target] + v.cwiseAbs().dot(design.lengths.head(d));
    const auto noise = [&](Index j) { return kSweepNoise * (size * design.lengths[j] + terms[j].slope_size(v[j])); };
    double excess = 0;
    for (Index j = 0; j < d; ++j) {
      if (const double gain = terms[j].gain(v[j], at.gradient[j]); gain > 0) excess = std::max(excess, gain / noise(j));
    }
    if (excess <= 2) {
      // Beside a residual that is nearly zero, a slope within the rounding may still be real.
      if (at.squares < kMostSlope * size * size) return std::nullopt;
      steps += budget.sweeps;
      return are_well_conditioned(design, terms, free_among(terms, v), budget) ? std::optional(at) : std::nullopt;
    }
    budget.spent += static_cast<double>(a.starts.back());
    Indices columns = columns_to_sweep(a, terms, at, noise);
    const bool is_last = kFallBetweenChecks * kFallBetweenChecks * excess < 1;
    for (const double enough = is_last ? kFallBetweenChecks : kFallBetweenChecks * excess; excess > enough;) {
      if (!budget.allows(a, columns)) return std::nullopt;
      const double before = std::exchange(excess, sweeper.sweep(columns, noise));
      std::erase_if(columns, [&](Index j) { return v[j] == 0; });
      if (excess < 1 && excess >= before) break;
    }
  }
}

}  // namespace linreg::penalties
