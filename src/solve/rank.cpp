#include "solve/rank.hpp"

#include <Eigen/Householder>
#include <algorithm>
#include <cmath>
#include <optional>

#include "backend/small_fit.hpp"
#include "base/interrupt.hpp"
#include "solve/pivoted_cholesky.hpp"

namespace linreg {
namespace {

/// From this many columns on, blocks of reflections are faster than single ones.
constexpr Index kLeastBlockedColumns = 96;
/// The Gram matrix of a factor gives the order of its pivots while they are above this.
constexpr double kLeastGramPivot = 1e-5;
/// A fall by more than this from one pivot to the next is a clear gap.
constexpr double kLeastClearGap = 1e4;

/// The kept columns so far, as the leading block of a triangle whose next column is the candidate.
class Elimination {
 public:
  Elimination(Matrix a, const RankRule& rule, Backend& host)
      : a_(std::move(a)),
        rule_(rule),
        host_(host),
        residual_(a_.colwise().norm().transpose()),
        r_(Matrix::Zero(a_.rows() + 1, a_.rows() + 1)),
        inverse_rows_(Vector::Zero(a_.rows())),
        kept_rounding_(a_.rows()) {}

  [[nodiscard]] double residual(Index column) const { return residual_[column]; }

  /// The relation of a dependent column; nothing for an independent one.
  std::optional<Relation> examine(Index column) {
    const Index k = depth();
    const double residual = residual_[column];
    r_.col(k).head(k) = t_ = a_.col(column).head(k);
    r_(k, k) = residual;
    solve_upper(r_.topLeftCorner(k, k), t_);
    const double noise = this->noise();
    const double own = this->own(column);
    const double tolerance = this->tolerance(column);
    if (residual > tolerance) return std::nullopt;
    // An exact relation keeps its smallest real terms, however coarse the rounding.
    const bool is_unresolved = rule_.may_truncate && residual <= noise && has_no_gap(r_.diagonal().head(k).cwiseAbs());
    Relation relation =
        sparse_relation(column, std::clamp(kMostSpareGrowth * residual, noise, tolerance), is_unresolved);
    relation.is_noise = residual <= noise;
    relation.is_tolerated = own > 0 && residual <= own;
    return relation;
  }

  /// Keeps the column last examined, and takes it out of the `others`.
  void keep(Index column, std::span<const Index> others) {
    const Index k = depth();
    const Index below = a_.rows() - k - 1;
    auto reflector = a_.col(column).tail(below + 1);
    double tau = 0;
    reflector.makeHouseholderInPlace(tau, r_(k, k));
    reflector[0] = 1;
    for (const Index other : others) {
      auto rest = a_.col(other).tail(below + 1);
      rest -= tau * reflector.dot(rest) * reflector;
      residual_[other] = rest.tail(below).norm();
    }
    note_kept(column);
  }

  /// Keeps the first pivots, for as long as they are clearly independent, by one blocked QR factorisation in the order
  /// that the Gram matrix gives. It must be the first step, and A no wider than high. Returns the other columns.
  Indices keep_clear_columns(const Vector& priority) {
    const PivotedCholesky clear(to_host(gram_of(lend(host_, a_))), kLeastGramPivot, priority, host_);
    const Index d = a_.cols();
    const DenseMatrix r = qr_triangle(upload(host_, a_(Eigen::all, clear.order)));
    a_.setZero();
    a_(Eigen::seqN(0, d), clear.order) = map_of(r);
    return keep_leading(r, clear.order, clear.rank);
  }

  /// The same for an A that is a triangle already, whose columns are taken as they come.
  Indices keep_first_columns(Index count) { return keep_leading(lend(host_, a_), first_indices(a_.cols()), count); }

  [[nodiscard]] Pivoted result(std::vector<Relation> relations) const {
    return {kept_, r_.topLeftCorner(depth(), depth()), std::move(relations), expects_truncation_};
  }

 private:
  [[nodiscard]] Index depth() const { return std::ssize(kept_); }

  /// `r` is the triangle that the columns of A make in this `order`.
  Indices keep_leading(const DenseMatrix& r, const Indices& order, Index count) {
    const DenseMatrix inverse = inverse_of_upper(r.share(r.block(0, 0, count, count)));
    for (Index k = 0; k < count; ++k) {
      t_ = -r(k, k) * map_of(inverse).col(k).head(k);
      if (std::abs(r(k, k)) <= tolerance(order[k])) break;
      r_.col(k).head(k + 1) = map_of(r).col(k).head(k + 1);
      note_kept(order[k]);
    }
    residual_ = a_.bottomRows(a_.rows() - depth()).colwise().norm();
    Indices others(order.begin() + depth(), order.end());
    std::ranges::sort(others);
    return others;
  }

  void note_kept(Index column) {
    const Index k = depth();
    // R^-1 gains the column (-t, 1) / r_kk.
    inverse_rows_.head(k) += (t_ / r_(k, k)).cwiseAbs2();
    inverse_rows_[k] = 1 / (r_(k, k) * r_(k, k));
    kept_rounding_[k] = rule_.rounding[column];
    kept_.push_back(column);
  }

  // The bounds of RankRule, for the candidate.
  [[nodiscard]] double noise() const { return kFactorNoise * (1 + t_.lpNorm<1>()); }
  [[nodiscard]] double own(Index column) const { return rule_.own.size() > 0 ? rule_.own[column] : 0; }
  [[nodiscard]] double tolerance(Index column) const {
    return std::max({noise(), rounding_bound(column), own(column), rule_.near * std::sqrt(1 + t_.squaredNorm())});
  }

  [[nodiscard]] double rounding_bound(Index column) const {
    if (!rule_.is_real.empty() && rule_.is_real[column]) return 0;
    Eigen::ArrayXd terms(depth() + 1);
    terms << t_.cwiseAbs().cwiseProduct(kept_rounding_.head(depth())), rule_.rounding[column];
    if (rule_.rows_decide) return kSuspectRoundings * terms.sum();
    return RankRule::roundings_without_rows((terms >= kLeastCountedShare * terms.maxCoeff()).count()) * terms.sum();
  }

  /// The candidate regressed on the kept columns at these positions.
  [[nodiscard]] Relation regress(Index column, Indices support) const {
    const Index count = std::ssize(support);
    std::ranges::sort(support);
    support.push_back(depth());
    const Matrix r = subset_triangle(r_.topLeftCorner(depth() + 1, depth() + 1), support, host_);
    support.pop_back();
    Vector t = r.col(count).head(count);
    solve_upper(r.topLeftCorner(count, count), t);
    return {column, std::move(support), std::move(t), std::abs(r(count, count))};
  }

  /// How many of the `spare` terms, from the first on, the candidate's relation can lose together. Without the terms S,
  /// its squared residual gains t_S^T (Z^T Z)^-1 t_S, where the columns of Z are rows S of R^-1. One QR factor of Z
  /// gives that for every count, to fewer digits than an exact relation needs.
  [[nodiscard]] Index count_spare_together(Index column, const Indices& spare, double budget) const {
    const Index count = std::ssize(spare);
    Matrix rows = Matrix::Zero(count, depth());
    for (Index i = 0; i < count; ++i) rows(i, spare[i]) = 1;
    host_.trsm(ref_of(rows), ref_of(r_).block(0, 0, depth(), depth()));
    Matrix gains = t_(spare).transpose();
    host_.trsm(ref_of(gains), qr_triangle(upload(host_, rows.transpose())));
    double residual = residual_[column];
    for (Index i = 0; i < count; ++i) {
      residual = std::hypot(residual, gains(i));
      if (!(residual <= budget)) return i;
    }
    return count;
  }

  /// Leaves out the terms that are only rounding noise. They are harmless here, but in the caller's units they can
  /// tie a small column to a huge one, and wreck the solution of least norm.
  Relation sparse_relation(Index column, double budget, bool is_unresolved) {
    Indices needed;
    Indices spare;
    for (Index i = 0; i < depth(); ++i) {
      // Without term i alone, the residual gains |t_i| / ||row i of R^-1||.
      (std::abs(t_[i]) > budget * std::sqrt(inverse_rows_[i]) ? needed : spare).push_back(i);
    }
    if (spare.empty()) return {column, std::move(needed), t_, residual_[column]};
    // Terms that are spare one by one may not be so together: take back the largest until the relation holds.
    std::ranges::stable_sort(spare, {}, [&](Index i) { return std::abs(t_[i]); });
    if (rule_.near > 0 && std::ssize(needed) >= std::max(kLeastBlockedColumns, std::ssize(spare))) {
      needed.insert(needed.end(), spare.begin() + count_spare_together(column, spare, budget), spare.end());
      std::ranges::sort(needed);
      return {column, std::move(needed), {}, residual_[column]};
    }
    const auto with = [&](Index count) {
      Indices support = needed;
      support.insert(support.end(), spare.end() - count, spare.end());
      return regress(column, std::move(support));
    };
    // Doubling finds a count that is enough, and bisection the least, so that no term of noise comes back with the
    // rest.
    Index too_few = -1;
    Index enough = 0;
    Relation relation = with(0);
    if (is_unresolved && relation.residual > budget) {
      expects_truncation_ = true;
      return {column, first_indices(depth()), t_, residual_[column]};
    }
    while (relation.residual > budget && enough < std::ssize(spare)) {
      too_few = std::exchange(enough, std::min(2 * enough + 1, std::ssize(spare)));
      relation = with(enough);
    }
    while (relation.residual <= budget && enough - too_few > 1) {
      const Index middle = (too_few + enough) / 2;
      Relation shorter = with(middle);
      const bool holds = shorter.residual <= budget;
      (holds ? enough : too_few) = middle;
      if (holds) relation = std::move(shorter);
    }
    return relation;
  }

  Matrix a_;
  const RankRule& rule_;
  Backend& host_;
  Vector residual_;
  Matrix r_;
  Vector inverse_rows_;  // The squared length of each row of R^-1.
  Vector kept_rounding_;
  Indices kept_;
  Vector t_;  // The candidate's coefficients on all kept columns.
  bool expects_truncation_ = false;
};

}  // namespace

// The rows would allow 2 sqrt(m) in the worst of them. In root mean square, relations that only rounding broke reach
// about 0.4 sqrt(m), and the weakest signal that the rows keep 0.9 sqrt(m). A lone column can be off by all that the
// rows allow.
double RankRule::roundings_without_rows(Index terms) {
  return terms <= 1 ? kMostBackwardError : std::min(kSuspectRoundings, 0.7 * std::sqrt(terms));
}

bool RankRule::rules_out_dependence(double inverse_norm) const {
  // Any v has a residual of at least ||v||_2 / ||R^-1||.
  const double per_length =
      kSuspectRoundings * rounding.norm() + own.norm() + kFactorNoise * std::sqrt(rounding.size()) + near;
  return linreg::rules_out_dependence(inverse_norm, per_length);
}

bool has_no_gap(Vector pivots) {
  std::ranges::sort(pivots);
  double below = kFactorNoise;
  for (const double pivot : pivots) {
    if (pivot > kLeastClearGap * std::exchange(below, pivot)) return false;
  }
  return pivots.size() > 0;
}

Matrix subset_triangle(const Eigen::Ref<const Matrix>& u, const Indices& columns, Backend& backend) {
  const Index count = std::ssize(columns);
  // With few left out, each reflection is short.
  if (count < kLeastBlockedColumns || u.cols() - count < kLeastBlockedColumns / 4) return column_triangle(u, columns);
  return to_host(qr_triangle(upload(backend, u(Eigen::seqN(0, columns.back() + 1), columns))));
}

Pivoted pivot(Matrix a, const RankRule& rule, const Vector& priority, Backend& host, Index settled) {
  Indices waiting = first_indices(a.cols());
  const bool is_blocked = a.cols() >= kLeastBlockedColumns && a.rows() >= a.cols();
  Elimination elimination(std::move(a), rule, host);
  if (is_blocked)
    waiting = settled > 0 ? elimination.keep_first_columns(settled) : elimination.keep_clear_columns(priority);
  std::ranges::reverse(waiting);
  std::vector<Relation> relations;
  bool sorted = false;
  while (!waiting.empty()) {
    poll_interrupt();
    if (!sorted) std::ranges::stable_sort(waiting, {}, [&](Index j) { return elimination.residual(j) * priority[j]; });
    const Index column = waiting.back();
    waiting.pop_back();
    std::optional<Relation> relation = elimination.examine(column);
    sorted = relation.has_value();
    if (relation) {
      relations.push_back(std::move(*relation));
    } else {
      elimination.keep(column, waiting);
    }
  }
  return elimination.result(std::move(relations));
}

}  // namespace linreg
