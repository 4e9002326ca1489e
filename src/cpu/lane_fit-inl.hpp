// Least squares for a tiny group in each lane, by the sweep operator (Goodnight, 1979) on its Gram matrix, with
// pivoting. In double-double arithmetic, the normal equations keep the contract up to a condition of X of about 1e8,
// and resolve relations among the columns to well under their rounding. So this serves flat and skewed stencils too. A
// lane whose rank or accuracy is in any doubt is left to `fit`.
#if defined(LINREG_CPU_LANE_FIT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LINREG_CPU_LANE_FIT_INL
#undef LINREG_CPU_LANE_FIT_INL
#else
#define LINREG_CPU_LANE_FIT_INL
#endif

#include <linreg/groups.hpp>

#include "cpu/lane_row_test-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {

/// `Real` is Vec, which serves the easy groups, or DoubleDoubles. Columns are counted as in Z, and shifted.
template <class Real>
class LaneFit {
 public:
  LaneFit(const LaneRows& rows, const SmallFit& fit)
      : rows_(rows), fit_(fit), first_(fit.intercept ? 0 : 1), p_(1 + fit.d), m_(p_ + fit.k) {}

  /// Fills in a record with a vector for each value, but for the count of rows. Returns the lanes that it solved.
  Lanes solve(Vec* record) {
    sum_gram();
    for (int j = 0; j < p_; ++j) is_kept_[j] = lanes_if(j == 0 && fit_.intercept);
    if (fit_.intercept) sweep(is_kept_);
    measure_columns();
    for (int step = 1; step < p_; ++step) sweep_best_column();
    judge_kept_columns();

    Vec rank = hn::Zero(kTag);
    Vec relations = hn::Zero(kTag);
    for (int j = 1; j < p_; ++j) {
      rank += hn::IfThenElseZero(is_kept_[j], all_lanes(1));
      relations += hn::IfThenElseZero(is_dependent(j), all_lanes(1));
    }
    const Lanes is_linked = relations > hn::Zero(kTag);
    if constexpr (kIsExtended) {
      if (!hn::AllFalse(kTag, all_of(is_linked, is_solved_))) confirm_relations(relations);
    } else {
      is_solved_ = hn::AndNot(is_linked, is_solved_);
    }
    for (int t = 0; t < fit_.k; ++t) solve_target(t, record);
    record[fit_.rank()] = rank;
    record[fit_.status()] =
        hn::IfThenElseZero(rank < all_lanes(fit_.d), all_lanes(static_cast<double>(GroupStatus::rank_deficient)));
    return is_solved_;
  }

  /// After `solve`, writes the intercept and coefficients for the target that is 1 in this row and 0 in the others.
  /// Returns the least largest term that would meet the contract, for each unit of the weighted target's length. That
  /// allows for rounding these to f64, and their sum over the rows.
  Vec solve_unit_target(int row, Vec* fit) {
    const Vec weight = rows_.weight(row);
    Real w[kMostLaneColumns];
    w[0] = zero();
    for (int j = first_; j < p_; ++j) {
      Real sum = zero();
      for (int i = first_; i < p_; ++i) {
        const Real entry = choose(all_of(is_kept_[i], is_kept_[j]), at(i, j), zero());
        sum = plus(sum, i == 0 ? entry : times(rows_.value(row, i), entry));
      }
      w[j] = tidied(times(hn::Neg(weight), sum));
    }
    const Vec root = hn::Sqrt(weight);
    const Terms terms = finish_target(w, root, hn::Zero(kTag), fit + 1, fit[0]);
    const Vec least = terms.least_largest + all_lanes(kCombiningError / kContractError) * terms.largest;
    return hn::IfThenElseZero(weight > hn::Zero(kTag), least / root);
  }

 private:
  static constexpr bool kIsExtended = !std::is_same_v<Real, Vec>;
  /// Double-double sums and products here lose a few of their 106 bits.
  static constexpr double kUnitError = kIsExtended ? 0x1p-100 : kRoundoff;
  /// The inverse tells the rank, and the errors, only while it has some digits itself.
  static constexpr double kMostInverseError = 1e-6;
  /// `fit` chooses the same pivot if its square leads the next by this factor.
  static constexpr double kClearLead = 1 + 1e-5;
  /// A term of a relation is well past what `fit` may drop if the residual would be so many times as large without it.
  static constexpr double kClearTerm = 10 * kMostSpareGrowth;
  /// The estimate of how far other relations would move the answer is near a bound, and needs little margin.
  static constexpr double kMostAmbiguity = kContractError / 2;

  /// A unit fit, a shifted target and their product are each rounded once. This also allows the partial sums as much
  /// again as the bound of Cauchy and Schwarz, which no likely rounding comes near.
  static constexpr double kCombiningError = 8 * kRoundoff;

  static Real zero() { return exactly<Real>(hn::Zero(kTag)); }
  static Lanes is_within(Vec value, double range) {
    return all_of(value >= all_lanes(1 / range), value <= all_lanes(range));
  }
  /// The upper triangle holds the symmetric matrix.
  Real& at(int i, int j) { return a_[std::min(i, j)][std::max(i, j)]; }
  [[nodiscard]] Lanes varies(int j) const { return hn::Not(rows_.column(j).is_flat); }
  [[nodiscard]] Lanes is_dependent(int j) const { return hn::AndNot(is_kept_[j], varies(j)); }
  template <class... More>
  void require(More... conditions) {
    is_solved_ = all_of(is_solved_, conditions...);
  }

  void sum_gram() {
    const int height = rows_.height();
    Real weighted[kMostLaneRows];
    for (int i = 0; i < m_; ++i) {
      Real total = zero();
      for (int row = 0; row < height; ++row) {
        weighted[row] = exactly<Real>(rows_.weight(row));
        if (i == 0) total = plus(total, weighted[row]);
        if (i > 0) weighted[row] = times(rows_.value(row, i), weighted[row]);
      }
      if (i == 0) a_[0][0] = tidied(total);
      for (int j = std::max(i, 1); j < (i < first_ ? 0 : i < p_ ? m_ : i + 1); ++j) {
        Real sum = zero();
        for (int row = 0; row < height; ++row) sum = plus(sum, times(rows_.value(row, j), weighted[row]));
        a_[i][j] = tidied(sum);
      }
      raw_[i] = rounded(a_[i][i]);
      length_[i] = hn::Sqrt(raw_[i]);
    }
    is_solved_ = is_within(raw_[0], kWeightRange);
    for (int j = 1; j < m_; ++j) {
      require(hn::Or(is_within(raw_[j], kMagnitudeRange * kMagnitudeRange),
                     all_of(rows_.column(j).is_flat, raw_[j] == hn::Zero(kTag))));
    }
  }

  /// Each lane sweeps the column that `is_pivot` marks, if there is one. Among the swept columns the matrix is then the
  /// negated inverse; between them and any other, that one's regression on them; and among the others, what is left.
  void sweep(const Lanes* is_pivot) {
    Real row[kMostLaneColumns];
    Real scaled[kMostLaneColumns];
    Real pivot = exactly<Real>(all_lanes(1));
    for (int j = first_; j < p_; ++j) pivot = choose(is_pivot[j], a_[j][j], pivot);
    const Real inverse = reciprocal(pivot);
    for (int j = first_; j < m_; ++j) {
      Real found = zero();
      for (int i = first_; i < p_; ++i) found = choose(is_pivot[i], at(i, j), found);
      row[j] = negated(found);
      scaled[j] = times(found, inverse);
      if (j < p_) scaled[j] = choose(is_pivot[j], negated(inverse), scaled[j]);
    }
    for (int i = first_; i < p_; ++i) {
      for (int j = i; j < m_; ++j) {
        Real value = choose(is_pivot[i], scaled[j], plus(a_[i][j], times(row[i], scaled[j])));
        if (j < p_) value = choose(is_pivot[j], scaled[i], value);
        a_[i][j] = tidied(value);
      }
    }
  }

  /// Finds the columns' lengths about their centres and about zero, and as RankRule::rules_out_dependence does, the
  /// most that the rule lets the columns change when they have unit length.
  void measure_columns() {
    Vec squares = hn::Zero(kTag);
    for (int j = 1; j < p_; ++j) {
      const Vec centre = fit_.intercept ? rows_.column(j).shift + rounded(a_[0][j]) : hn::Zero(kTag);
      centres_[j] = centre;
      centred_[j] = rounded(a_[j][j]);
      size_squares_[j] = centred_[j] + raw_[0] * centre * centre;
      const Vec share = hn::IfThenElse(rows_.may_be_single(j), all_lanes(kSuspectRoundings * kSingleRounding),
                                       all_lanes(kSuspectRoundings * kRoundoff)) +
                        all_lanes(fit_.rank_tolerance);
      squares += hn::IfThenElseZero(varies(j), share * share * size_squares_[j] / centred_[j]);
      require(hn::Or(rows_.column(j).is_flat, centred_[j] > hn::Zero(kTag)));
      priority_[j] = reciprocal(size_squares_[j]);
    }
    perturbation_ = hn::Sqrt(squares) + all_lanes(kFactorNoise * std::sqrt(fit_.d));
  }

  /// Pivots as `fit` does: on the column whose residual is the largest share of its length, unless that may be
  /// rounding.
  void sweep_best_column() {
    Vec scores[kMostLaneColumns];
    Vec best = hn::Zero(kTag);
    Vec second = hn::Zero(kTag);
    for (int j = 1; j < p_; ++j) {
      const Vec residual = rounded(a_[j][j]);
      const Lanes is_open = all_of(is_dependent(j), residual > perturbation_ * perturbation_ * centred_[j]);
      scores[j] = hn::IfThenElseZero(is_open, residual * priority_[j]);
      second = hn::Max(second, hn::Min(best, scores[j]));
      best = hn::Max(best, scores[j]);
    }
    Lanes waits = best > hn::Zero(kTag);
    if (hn::AllFalse(kTag, waits)) return;
    chooses_as_fit_ = all_of(chooses_as_fit_, best >= all_lanes(kClearLead) * second);
    Lanes is_pivot[kMostLaneColumns];
    is_pivot[0] = lanes_if(false);
    for (int j = 1; j < p_; ++j) {
      is_pivot[j] = all_of(waits, scores[j] == best);
      waits = hn::AndNot(is_pivot[j], waits);
      is_kept_[j] = hn::Or(is_kept_[j], is_pivot[j]);
    }
    sweep(is_pivot);
  }

  /// The trace of an inverse bounds its norm. That of the centred columns tells their rank. Rounding is relative to
  /// the columns as they were summed, so their trace tells the error.
  void judge_kept_columns() {
    Vec summed_trace = hn::Zero(kTag);
    trace_ = hn::Zero(kTag);
    peak_over_length_ = hn::Zero(kTag);
    for (int j = first_; j < p_; ++j) {
      const Vec inverse = hn::IfThenElseZero(is_kept_[j], hn::Abs(rounded(a_[j][j])));
      summed_trace += inverse * raw_[j];
      if (j == 0) peak_over_length_ = reciprocal(length_[0]);
      if (j == 0) continue;
      trace_ += inverse * centred_[j];
      peak_over_length_ += hn::IfThenElseZero(varies(j), rows_.column(j).peak / length_[j]);
    }
    error_ = all_lanes(kUnitError) * summed_trace;
    const Vec inverse_norm = hn::Sqrt(hn::Max(trace_, all_lanes(1)));
    require(error_ < all_lanes(kMostInverseError),
            all_lanes(kInverseNormMargin) * inverse_norm * perturbation_ < all_lanes(1));
  }

  /// Each dependent column must be one that `fit` suspects, and its relation must hold in every row. Each lane has so
  /// many.
  void confirm_relations(Vec relations) {
    Vec norms[kMostLaneColumns];
    Vec sizes[kMostLaneColumns];
    Vec shortest = all_lanes(INFINITY);
    Vec longest = hn::Zero(kTag);
    for (int j = 1; j < p_; ++j) {
      norms[j] = hn::Sqrt(centred_[j]);
      sizes[j] = hn::Sqrt(size_squares_[j]);
      shortest = hn::IfThenElse(varies(j), hn::Min(shortest, centred_[j]), shortest);
      longest = hn::Max(longest, centred_[j]);
    }
    // The solution of least norm magnifies an error in a relation by the square of the ratio of the columns' lengths.
    const Vec imbalance = longest / shortest;
    error_ = hn::IfThenElse(relations > hn::Zero(kTag), error_ * imbalance, error_);

    const LaneRowTest test(rows_, p_, sizes, raw_[0]);
    for (int c = 1; c < p_; ++c) {
      const Lanes depends = is_dependent(c);
      if (hn::AllFalse(kTag, depends)) continue;
      Real* const v = null_vectors_[null_count_];
      for (int j = 0; j < p_; ++j) v[j] = j < first_ ? zero() : choose(all_of(depends, is_kept_[j]), at(j, c), zero());
      v[c] = exactly<Real>(hn::IfThenElseZero(depends, all_lanes(-1)));
      Vec noise = hn::Zero(kTag);
      Vec rounding = hn::Zero(kTag);
      for (int j = 1; j < p_; ++j) {
        noise += all_lanes(kFactorNoise) * hn::Abs(v[j].high) * norms[j];
        rounding += all_lanes(kSuspectRoundings) * hn::Abs(v[j].high) * test.rounding(j) * sizes[j];
      }
      const Vec least_residual = hn::Sqrt(hn::Max(rounded(a_[c][c]), hn::Zero(kTag)));
      const Vec budget = hn::Max(noise, hn::Min(all_lanes(kMostSpareGrowth) * least_residual, rounding));
      Lanes has_term[kMostLaneColumns];
      drop_spare_terms(c, all_lanes(kShareOfBounds) * budget, v, has_term);
      simplify(all_of(depends, least_residual > noise), sizes, v);
      const auto [holds, residual] = test.check(v);
      require(
          hn::Or(hn::Not(depends), all_of(holds, residual <= all_lanes(kShareOfBounds) * hn::Max(noise, rounding))));

      // A relation that holds only to rounding leaves the answer open by about its residual, or by any term that `fit`
      // might drop. The imbalance magnifies that, but for a lone relation by no more than one over its weakest term.
      Vec open = residual;
      Vec weakest = norms[c];
      for (int j = 1; j < p_; ++j) {
        const Lanes is_term = has_term[j];
        const Vec size = hn::Abs(v[j].high);
        const Vec without_it = growth_without(j, c);
        const Lanes is_faint = all_of(is_term, without_it <= all_lanes(kClearTerm) * hn::Max(residual, noise));
        const Lanes is_lopsided = all_of(is_term, size > all_lanes(kShareOfBounds * kLargestShare));
        chooses_as_fit_ = hn::AndNot(hn::Or(is_faint, is_lopsided), chooses_as_fit_);
        open = hn::IfThenElse(is_faint, hn::Max(open, without_it), open);
        weakest = hn::IfThenElse(is_term, hn::Min(weakest, size * norms[j]), weakest);
      }
      const Lanes is_limited = all_of(relations == all_lanes(1), weakest * imbalance > norms[c]);
      const Vec magnifier = hn::IfThenElse(is_limited, norms[c] / weakest, imbalance);
      ambiguity_ += hn::IfThenElseZero(depends, open / norms[c] * trace_ * magnifier);

      // Gram-Schmidt makes the relations orthogonal.
      remove_null_vectors(v);
      inverse_squares_[null_count_++] = choose(depends, reciprocal(dot(v, v)), zero());
    }
    // That counts as an error only where `fit` might choose other relations.
    ambiguity_ = hn::IfThenZeroElse(chooses_as_fit_, ambiguity_);
  }

  /// The length that the residual of column c gains if its regression lacks the kept column j.
  Vec growth_without(int j, int c) { return hn::Abs(at(j, c).high) / hn::Sqrt(hn::Abs(a_[j][j].high)); }

  /// As `fit` does, it fits the relation v of column c again without the terms that are only rounding. The least norm
  /// would magnify those. Their sweeps are undone, on a copy.
  HWY_NOINLINE void drop_spare_terms(int c, Vec budget, Real* v, Lanes* has_term) {
    Real swept[kMostLaneColumns][kMostLaneColumns];
    bool is_copied = false;
    Vec squares = rounded(a_[c][c]);
    Lanes has_dropped = lanes_if(false);
    for (int j = 1; j < p_; ++j) {
      const Lanes is_term = all_of(is_dependent(c), is_kept_[j]);
      const Lanes drops = all_of(is_term, growth_without(j, c) < budget);
      has_term[j] = hn::AndNot(drops, is_term);
      if (hn::AllFalse(kTag, drops)) continue;
      for (int i = first_; i < p_ && !is_copied; ++i) {
        for (int l = first_; l < p_; ++l) swept[i][l] = choose(all_of(is_kept_[i], is_kept_[l]), at(i, l), zero());
      }
      is_copied = true;
      has_dropped = hn::Or(has_dropped, drops);
      const Real share = negated(reciprocal(swept[j][j]));
      squares += hn::IfThenElseZero(drops, rounded(times(times(v[j], v[j]), share)));
      for (int i = first_; i < p_; ++i) {
        if (i == j) continue;
        const Real factor = times(swept[i][j], share);
        const auto reduce = [&](Real& value, Real of_pivot) {
          value = choose(drops, tidied(plus(value, times(factor, of_pivot))), value);
        };
        reduce(v[i], v[j]);
        for (int l = j + 1; l < p_; ++l) reduce(swept[i][l], swept[j][l]);
      }
      v[j] = choose(drops, zero(), v[j]);
      for (int l = j + 1; l < p_; ++l) swept[j][l] = choose(drops, zero(), swept[j][l]);
    }
    require(hn::Or(hn::Not(has_dropped), squares <= budget * budget));
  }

  /// As `fit` does, where a relation that f32 has rounded lies near one whose coefficients all have few bits.
  HWY_NOINLINE void simplify(Lanes is_coarse, const Vec* sizes, Real* v) const {
    if (hn::AllFalse(kTag, is_coarse)) return;
    const auto simple_near = [&](Vec value, Vec size) {
      const Vec tolerance = all_lanes(kSimpleRoundings * kSingleRounding) * size;
      // Adding this, and taking it away again, rounds the value to so many bits.
      const Vec large = hn::And(value, all_lanes(INFINITY)) * all_lanes(1.5 * (Index{1} << (53 - kSimpleBits)));
      const Vec simple = hn::IfThenZeroElse(hn::Abs(value) <= tolerance, (value + large) - large);
      is_coarse = all_of(is_coarse, hn::Abs(simple - value) <= tolerance);
      return simple;
    };
    Vec terms[kMostLaneColumns];
    Vec constant = hn::Zero(kTag);
    Vec largest = hn::Zero(kTag);
    Real at_shifts = zero();
    for (int j = 1; j < p_; ++j) {
      terms[j] = simple_near(v[j].high, hn::Abs(v[j].high));
      constant -= terms[j] * centres_[j];
      largest = hn::Max(largest, hn::Abs(terms[j]) * sizes[j] / length_[0]);
      at_shifts = plus(at_shifts, times(terms[j], exactly<Real>(rows_.column(j).shift)));
    }
    constant = simple_near(constant, hn::Max(largest, hn::Abs(constant)));
    v[0] = choose(is_coarse, tidied(plus(at_shifts, exactly<Real>(constant))), v[0]);
    for (int j = 1; j < p_; ++j) v[j] = choose(is_coarse, exactly<Real>(terms[j]), v[j]);
  }

  /// The intercept does not count towards the norm.
  Real dot(const Real* u, const Real* v) const {
    Real sum = zero();
    for (int j = 1; j < p_; ++j) sum = plus(sum, times(u[j], v[j]));
    return tidied(sum);
  }

  void remove_null_vectors(Real* w) const {
    for (int n = 0; n < null_count_; ++n) {
      const Real share = negated(times(dot(null_vectors_[n], w), inverse_squares_[n]));
      for (int j = first_; j < p_; ++j) w[j] = tidied(plus(w[j], times(share, null_vectors_[n][j])));
    }
  }

  struct Terms {
    Vec largest;        ///< With the intercept.
    Vec least_largest;  ///< That would meet the contract.
  };

  /// From the fit w of the kept, shifted columns to the answer, for a target of this length and shift. The estimate of
  /// the error has the form of `normal_equations_error`.
  Terms finish_target(Real* w, Vec length, Vec shift, Vec* coefficients, Vec& intercept) const {
    for (int j = first_; j < p_; ++j) length += hn::Abs(rounded(w[j])) * length_[j];
    if constexpr (kIsExtended) remove_null_vectors(w);
    Real b = plus(w[0], exactly<Real>(shift));
    Vec largest = hn::Zero(kTag);
    for (int j = 1; j < p_; ++j) {
      b = plus(b, times(hn::Neg(rows_.column(j).shift), w[j]));
      largest = hn::Max(largest, hn::Abs(coefficients[j - 1] = rounded(w[j])) * rows_.column(j).peak);
    }
    intercept = rounded(b);
    const Vec share = error_ / all_lanes(kSafeError) + ambiguity_ / all_lanes(kMostAmbiguity);
    return {hn::Max(largest, hn::Abs(intercept)), share * length * peak_over_length_};
  }

  void solve_target(int t, Vec* record) {
    const int y = p_ + t;
    Real w[kMostLaneColumns];
    w[0] = zero();
    for (int j = first_; j < p_; ++j) w[j] = choose(is_kept_[j], a_[j][y], zero());
    const Terms terms =
        finish_target(w, length_[y], rows_.column(y).shift, record + Index{t} * fit_.d, record[fit_.intercepts() + t]);
    require(terms.least_largest <= hn::Max(terms.largest, rows_.column(y).peak));
  }

  Real a_[kMostLaneColumns][kMostLaneColumns];
  Real null_vectors_[kMostLaneColumns][kMostLaneColumns], inverse_squares_[kMostLaneColumns];
  // Each column's squares as it was summed, their root, and its squares about its centre and about zero.
  Vec raw_[kMostLaneColumns], length_[kMostLaneColumns], centred_[kMostLaneColumns], size_squares_[kMostLaneColumns];
  Vec centres_[kMostLaneColumns], priority_[kMostLaneColumns];
  Vec perturbation_, trace_;
  Vec peak_over_length_;                    // From an error in the scaled solution to one in the terms of the contract.
  Vec error_, ambiguity_ = hn::Zero(kTag);  // Both are relative, in the scaled solution.
  Lanes is_kept_[kMostLaneColumns];
  Lanes is_solved_, chooses_as_fit_ = lanes_if(true);
  const LaneRows& rows_;
  const SmallFit& fit_;
  int first_, p_, m_;
  int null_count_ = 0;
};

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
