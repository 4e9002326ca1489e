// The fit of a window from its sums, in each lane. It is a part of window_fit-inl.hpp, which says what both need.

/// Values of all lanes, one after another.
template <class Real>
struct LaneArray {
  static constexpr int kParts = sizeof(Real) / sizeof(Vec);  // NOLINT(bugprone-sizeof-expression): Real may be Vec.
  double* data;
  Index stride;  // From one value of a lane to the next. The host's is known when it compiles.

  [[nodiscard]] LINREG_HOST_DEVICE double* place(Index part) const {
    return data + part * (kFixedStride > 0 ? kFixedStride : stride);
  }
  [[nodiscard]] LINREG_HOST_DEVICE LaneArray from(Index i) const { return {place(i * kParts), stride}; }
  template <class Other>
  [[nodiscard]] LINREG_HOST_DEVICE LaneArray<Other> as() const {
    return {data, stride};
  }

  LINREG_HOST_DEVICE Real operator[](Index i) const {
    if constexpr (kParts == 1) {
      return load_lanes(place(i));
    } else {
      return {load_lanes(place(2 * i)), load_lanes(place(2 * i + 1))};
    }
  }
  LINREG_HOST_DEVICE void set(Index i, Real value) const {
    if constexpr (kParts == 1) {
      store_lanes(value, place(i));
    } else {
      store_lanes(value.high, place(2 * i));
      store_lanes(value.low, place(2 * i + 1));
    }
  }
};

LINREG_HOST_DEVICE inline Vec magnitude(Vec value) { return larger(value, negated(value)); }

/// The sums over some rows of Z, in WindowJob::sums_size values.
template <class Real>
struct WindowSums {
  LINREG_HOST_DEVICE WindowSums(LaneArray<Vec> room, int m)
      : shifts(room), peaks(room.from(m)), gram(room.from(Index{2} * m).as<Real>()) {}

  LaneArray<Vec> shifts;  ///< Only a node and a core keep theirs.
  LaneArray<Vec> peaks;   ///< The largest magnitude in each column. In place of column 0's, the rows that have weight.
  /// Of the shifted columns, one after another: the products with the predictors before it, and then with itself.
  LaneArray<Real> gram;
};

/// Solves the normal equations by the sweep operator (Goodnight, 1979), and judges the answer as SmallSolver does.
///
/// In double-double arithmetic, it also finds the fit of least norm where columns depend on each other to the last
/// digit of f64, as dummies do in a window that lacks their first level. Unlike the solver of tiny groups it has no
/// rows to test, and so it leaves any looser relation unsolved.
template <class Real>
class WindowSolver {
 public:
  /// `room` has two arrays of Vec and two of Real, of m values each.
  LINREG_HOST_DEVICE WindowSolver(const WindowJob& job, LaneArray<Vec> shifts, LaneArray<Vec> room,
                                  LaneArray<Vec> record)
      : fit_(job.fit),
        tolerances_(job.tolerances),
        most_squares_(job.tolerances + job.fit.d),
        first_(job.fit.intercept ? 0 : 1),
        p_(1 + job.fit.d),
        m_(p_ + job.fit.k),
        shifts_(shifts),
        raw_(room),
        centred_(room.from(m_)),
        pivot_row_(room.from(Index{2} * m_).as<Real>()),
        scaled_row_(pivot_row_.from(m_)),
        record_(record) {}

  /// Fills in the record of the rows of `left` and `right` together, but for their number. It overwrites `both`.
  LINREG_HOST_DEVICE void solve(const WindowSums<Real>& left, const WindowSums<Real>& right,
                                const WindowSums<Real>& both) {
    is_solved_ = all_lanes(1);
    a_ = both.gram;
    peaks_ = both.peaks;
    roles_ = both.shifts;
    add(left, right);
    measure_columns();
    sweep_independent_columns();
    judge_rank();
    if constexpr (kIsExtended) {
      for (int c = 1; c < p_; ++c) {
        if (in_any_lane(is_dependent(c))) judge_relation(c);
      }
    }
    if (fit_.statistics && !fit_.intercept) judge_constant();
    if (fit_.ridge > 0) {  // The rank is judged without the ridge.
      add(left, right);
      for (int j = first_; j < p_; ++j) sweep(j, j > 0 ? fit_.ridge : 0, varies(j));
    }
    find_sensitivity();
    if constexpr (kIsExtended) {
      if (fit_.ridge == 0 && in_any_lane(longest_related_ > zero())) move_to_least_norm();
    }
    for (int t = 0; t < fit_.k; ++t) solve_target(t);
    if (fit_.statistics) record_.set(fit_.reasons(), reasons());

    const auto status = [](GroupStatus value) { return all_lanes(static_cast<double>(value)); };
    const Vec solved = choose(rank_ < all_lanes(fit_.d), status(GroupStatus::rank_deficient), status(GroupStatus::ok));
    record_.set(fit_.rank(), rank_);
    record_.set(fit_.status(), choose(raw_[0] == zero(), status(GroupStatus::empty),
                                      choose(is_solved_ > zero(), solved, all_lanes(kUnsolved))));
  }

 private:
  static constexpr bool kIsExtended = LaneArray<Real>::kParts == 2;
  /// Double-double sums and products lose a few of their 106 bits.
  static constexpr double kUnitError = kIsExtended ? 0x1p-100 : kRoundoff;
  /// The inverse errs by the unit error times its scaled trace, and standard errors need nine digits of it.
  static constexpr double kMostInverseError = 1e-9;
  /// A column is dependent if those before it leave under this share of its length, and a term or a constant under this
  /// share is no part of its relation. `fit` resolves nothing under ten times as much.
  static constexpr double kMostRemainder = kFactorNoise / 10;
  /// A term or a constant above this share is one that `fit` keeps too.
  static constexpr double kClearShare = 1e-4;
  /// So that the sums show such a remainder, a relation's terms may be at most so many times as long as its column.
  static constexpr double kMostCancellation = 100;
  /// A ridge above this share of a dependent column's squares makes the remainder immaterial to the fit.
  static constexpr double kLeastRidgeShare = 1e-4;
  /// The roles of a column besides 0: it is a term in the relation of another, or it has a relation of its own.
  static constexpr double kRelated = 1;
  static constexpr double kDependent = 2;

  LINREG_HOST_DEVICE static Vec zero() { return all_lanes(0); }
  template <class Condition>
  LINREG_HOST_DEVICE void require(Condition holds) {
    is_solved_ = choose(holds, is_solved_, zero());
  }

  /// Where the entry of a predictor i and a column j >= i lies, or with i = p, that of a target and itself.
  [[nodiscard]] LINREG_HOST_DEVICE int place(int i, int j) const {
    return i + (j < p_ ? j * (j + 1) / 2 : p_ * (p_ + 1) / 2 + (j - p_) * (p_ + 1));
  }
  [[nodiscard]] LINREG_HOST_DEVICE int entry(int i, int j) const { return i < j ? place(i, j) : place(j, i); }
  [[nodiscard]] LINREG_HOST_DEVICE int diagonal(int j) const { return place(j < p_ ? j : p_, j); }
  /// After the sweeps, the predictors' part of the matrix is the negated inverse.
  [[nodiscard]] LINREG_HOST_DEVICE Vec inverse(int j) const { return negated(rounded(a_[diagonal(j)])); }
  /// A constant column is exactly zero once it is shifted. It drops out, with a coefficient of 0.
  [[nodiscard]] LINREG_HOST_DEVICE auto is_flat(int j) const { return raw_[j] == zero(); }
  [[nodiscard]] LINREG_HOST_DEVICE auto varies(int j) const { return raw_[j] > zero(); }
  [[nodiscard]] LINREG_HOST_DEVICE auto is_dependent(int j) const { return roles_[j] == all_lanes(kDependent); }
  /// The squares of a column about its mean, or without an intercept about zero.
  [[nodiscard]] LINREG_HOST_DEVICE Vec spread(int j) const { return fit_.intercept ? centred_[j] : raw_[j]; }
  /// An entry of the negated inverse among the columns that were swept, and otherwise zero.
  [[nodiscard]] LINREG_HOST_DEVICE Real swept(int i, int j) const {
    if (!kIsExtended || fit_.ridge > 0) return a_[entry(i, j)];
    return choose(larger(roles_[i], roles_[j]) == all_lanes(kDependent), exactly<Real>(zero()), a_[entry(i, j)]);
  }
  [[nodiscard]] LINREG_HOST_DEVICE Vec penalised_squares(int j) const {
    return raw_[j] + all_lanes(j > 0 ? fit_.ridge : 0);
  }

  LINREG_HOST_DEVICE void add(const WindowSums<Real> left, const WindowSums<Real> right) const {
    const LaneArray<Real> a = a_;
    for (int e = 0, end = diagonal(m_ - 1); e <= end; ++e) a.set(e, add_up(left.gram[e], right.gram[e]));
    peaks_.set(0, left.peaks[0] + right.peaks[0]);
    for (int j = 1; j < m_; ++j) peaks_.set(j, larger(left.peaks[j], right.peaks[j]));
  }

  /// Also bounds, as RankRule::rules_out_dependence does, how far the rule lets the columns change.
  LINREG_HOST_DEVICE void measure_columns() {
    const Real share = reciprocal(a_[0]);
    raw_.set(0, rounded(a_[0]));
    require(raw_[0] > zero());
    Vec squares = zero();
    for (int j = 1; j < m_; ++j) {
      const Real offset = times(a_[place(0, j)], share);
      raw_.set(j, rounded(a_[diagonal(j)]));
      centred_.set(j, rounded(multiply_add(negated(offset), a_[place(0, j)], a_[diagonal(j)])));
      require(peaks_[j] <= all_lanes(kMagnitudeRange));
      require(choose(peaks_[j] == zero(), all_lanes(1), peaks_[j]) >= all_lanes(1 / kMagnitudeRange));
      if (j >= p_) continue;
      const Vec centre = shifts_[j] + rounded(offset);
      const Vec ratio = all_lanes(1) + (fit_.intercept ? raw_[0] * centre * centre / centred_[j] : zero());
      squares = squares + choose(is_flat(j), zero(), all_lanes(tolerances_[j - 1] * tolerances_[j - 1]) * ratio);
    }
    perturbation_ = square_root(squares) + all_lanes(kFactorNoise * ::sqrt(static_cast<double>(fit_.d)));
  }

  /// The column of one that is passed over keeps its regression on the others.
  LINREG_HOST_DEVICE void sweep_independent_columns() {
    for (int j = first_; j < p_; ++j) {
      Vec takes = raw_[j];
      roles_.set(j, zero());
      if (kIsExtended && j > 0) {
        const auto is_explained = rounded(a_[diagonal(j)]) < all_lanes(kMostRemainder * kMostRemainder) * spread(j);
        roles_.set(j, choose(is_explained, choose(varies(j), all_lanes(kDependent), zero()), zero()));
        takes = choose(is_explained, zero(), takes);
      }
      sweep(j, 0, takes > zero());
    }
  }

  /// It changes only the lanes where `takes` holds. With `KeepsResiduals`, the targets' squares stay as they are.
  template <bool KeepsResiduals = false, class Condition>
  LINREG_HOST_DEVICE void sweep(int pivot, double ridge, Condition takes) {
    const LaneArray<Real> row = pivot_row_;
    const LaneArray<Real> scaled = scaled_row_;
    const int p = p_;
    const int m = m_;
    const Real size = add_up(a_[diagonal(pivot)], exactly<Real>(all_lanes(ridge)));
    require(choose(takes, rounded(size), all_lanes(1)) > zero());
    const Real share = choose(takes, reciprocal(size), exactly<Real>(zero()));
    for (int j = 0; j < m; ++j) {
      const Real value = a_[entry(pivot, j)];
      row.set(j, negated(value));
      scaled.set(j, times(value, share));
    }
    LaneArray<Real> column = a_;
    for (int j = 0; j < m; ++j) {
      const int above = j < p ? j : p;
      const Real factor = scaled[j];
      for (int i = 0; i < above; ++i) column.set(i, multiply_add(row[i], factor, column[i]));
      if (!KeepsResiduals || j < p) column.set(above, multiply_add(row[j], factor, column[above]));
      column = column.from(above + 1);
    }
    for (int j = 0; j < m; ++j)
      a_.set(entry(pivot, j), choose(takes, j == pivot ? negated(share) : scaled[j], negated(row[j])));
  }

  /// The trace of an inverse bounds its norm. That of the centred columns tells their rank. Rounding is relative to
  /// the columns as they were summed, so their trace tells the error.
  LINREG_HOST_DEVICE void judge_rank() {
    Vec trace = zero();
    Vec summed_trace = fit_.intercept ? inverse(0) * raw_[0] : zero();
    rank_ = zero();
    relates_constant_ = longest_related_ = relation_error_ = zero();
    shortest_related_ = all_lanes(INFINITY);
    for (int j = 1; j < p_; ++j) {
      const Vec is_kept = choose(is_dependent(j), zero(), choose(varies(j), all_lanes(1), zero()));
      trace = trace + is_kept * inverse(j) * spread(j);
      summed_trace = summed_trace + is_kept * inverse(j) * raw_[j];
      rank_ = rank_ + is_kept;
      relates_constant_ = relates_constant_ + choose(is_flat(j), peaks_[j], zero());
    }
    require(summed_trace < all_lanes(kMostInverseError / kUnitError));
    require(all_lanes(kInverseNormMargin) * square_root(trace) * perturbation_ < all_lanes(1));
    inverse_norm_ = square_root(larger(trace, all_lanes(1)));
  }

  /// Reads the relation of column c, in the lanes where that is dependent, and clears the terms that are only rounding.
  LINREG_HOST_DEVICE void judge_relation(int c) {
    const auto depends = is_dependent(c);
    const auto require_here = [&](auto holds) {
      is_solved_ = choose(depends, choose(holds, is_solved_, zero()), is_solved_);
    };
    Real constant = add_up(a_[place(0, c)], exactly<Real>(shifts_[c]));
    Vec peaks = zero();
    Vec squares = zero();
    for (int j = 1; j < p_; ++j) {
      const Real term =
          j == c ? exactly<Real>(all_lanes(-1)) : choose(is_dependent(j), exactly<Real>(zero()), a_[entry(j, c)]);
      const Vec share = choose(depends, magnitude(rounded(term)) * square_root(spread(j) / spread(c)), zero());
      const auto counts = share > all_lanes(kMostRemainder);
      require(choose(counts, share, all_lanes(1)) > all_lanes(kClearShare));
      require(choose(counts, raw_[j], zero()) <= all_lanes(most_squares_[j - 1]) * peaks_[0]);
      relation_error_ = relation_error_ + choose(counts, zero(), share);
      longest_related_ = larger(longest_related_, choose(counts, spread(j), zero()));
      shortest_related_ =
          choose(choose(counts, spread(j), shortest_related_) < shortest_related_, spread(j), shortest_related_);
      roles_.set(j, larger(roles_[j], choose(counts, all_lanes(kRelated), zero())));
      const Real kept = choose(counts, term, exactly<Real>(zero()));
      squares = squares + rounded(kept) * rounded(kept) * raw_[j];
      peaks = peaks + magnitude(rounded(kept)) * peaks_[j];
      if (j == c) continue;
      constant = multiply_add(kept, exactly<Real>(negated(shifts_[j])), constant);
      a_.set(entry(j, c), choose(depends, kept, a_[entry(j, c)]));
    }
    require_here(squares <= all_lanes(kMostCancellation * kMostCancellation) * spread(c));
    if (fit_.ridge > 0) require_here(all_lanes(kLeastRidgeShare) * raw_[c] <= all_lanes(fit_.ridge));
    if (!fit_.intercept || !fit_.statistics) return;
    const Vec share = choose(depends, magnitude(rounded(constant)) / peaks, zero());
    const auto counts = share > all_lanes(kSuspectRoundings * kRoundoff);
    require(choose(counts, share, all_lanes(1)) > all_lanes(kClearShare));
    relates_constant_ = relates_constant_ + choose(counts, share, zero());
  }

  /// With T for the relations and w for the fit of the kept columns, the dependent ones get (I + T^T T)^-1 T^T w, and
  /// the kept ones lose T times that. Those are sweeps too, once the equations stand where the remainders were.
  LINREG_HOST_DEVICE void move_to_least_norm() {
    for (int c = 1; c < p_; ++c) {
      for (int j = c; j < m_ && in_any_lane(is_dependent(c)); ++j) {
        Real sum = exactly<Real>(all_lanes(j == c ? 1 : 0));
        for (int i = 1; i < p_; ++i)
          sum = choose(is_dependent(i), sum, multiply_add(a_[entry(i, c)], a_[entry(i, j)], sum));
        if (j < p_) sum = choose(is_dependent(j), sum, a_[place(c, j)]);
        a_.set(place(c, j), choose(is_dependent(c), sum, a_[place(c, j)]));
      }
    }
    for (int c = 1; c < p_; ++c) {
      if (in_any_lane(is_dependent(c))) sweep</*KeepsResiduals=*/true>(c, 0, is_dependent(c));
    }
    // The norm weighs the columns by their units, which magnifies an error in a relation by the ratio of their squares.
    const Vec error =
        (relation_error_ + all_lanes(kUnitError * kMostCancellation * kMostCancellation) * inverse_norm_) *
        inverse_norm_;
    Vec peaks = zero();
    for (int j = 1; j < p_; ++j) peaks = peaks + choose(roles_[j] > zero(), peaks_[j] / square_root(spread(j)), zero());
    sensitivity_ = (sensitivity_ + error * peaks) * larger(longest_related_ / shortest_related_, all_lanes(1));
  }

  /// Without an intercept, R^2 measures y about its mean if the columns span a constant. The sweeps have left what
  /// they do not explain of the ones. That must be nothing to the last digit of f64, or else clearly more than
  /// rounding.
  LINREG_HOST_DEVICE void judge_constant() {
    const Vec unexplained = rounded(a_[0]) / raw_[0];
    const Vec bound = all_lanes(kInverseNormMargin) * inverse_norm_ * perturbation_;
    const Vec noise = all_lanes(kUnitError / kMostInverseError) * inverse_norm_ * inverse_norm_;
    spans_constant_ = choose(magnitude(unexplained) < all_lanes(kIsExtended ? kUnitError : 0), all_lanes(1), zero());
    require(choose(spans_constant_ > zero(), all_lanes(INFINITY), unexplained) > larger(bound * bound, noise));
  }

  /// The most that rounding in the scaled equations moves a term or the intercept, which is the value at -shift.
  LINREG_HOST_DEVICE void find_sensitivity() {
    Vec most = zero();
    Vec of_intercept = zero();
    Real variance = exactly<Real>(zero());
    for (int i = first_; i < p_; ++i) {
      Vec squares = zero();
      Real to_intercept = fit_.intercept ? negated(swept(0, i)) : exactly<Real>(zero());
      for (int j = first_; j < p_; ++j) {
        const Real value = swept(i, j);
        squares = multiply_add(rounded(value) * penalised_squares(j), rounded(value), squares);
        if (j > 0) to_intercept = multiply_add(exactly<Real>(shifts_[j]), value, to_intercept);
      }
      if (i > 0) most = larger(most, squares * peaks_[i] * peaks_[i]);
      of_intercept = multiply_add(rounded(to_intercept) * penalised_squares(i), rounded(to_intercept), of_intercept);
      variance = multiply_add(exactly<Real>(i == 0 ? all_lanes(1) : negated(shifts_[i])), to_intercept, variance);
    }
    intercept_variance_ = rounded(variance);
    sensitivity_ = all_lanes(kUnitError) * square_root(larger(most, of_intercept));
  }

  LINREG_HOST_DEVICE void solve_target(int t) {
    const int y = p_ + t;
    Real b = exactly<Real>(shifts_[y]);
    Real squares = a_[diagonal(y)];
    Vec largest = peaks_[y];
    Vec length = zero();
    for (int j = first_; j < p_; ++j) {
      const Real w = a_[place(j, y)];
      length = multiply_add(rounded(w) * penalised_squares(j), rounded(w), length);
      b = multiply_add(exactly<Real>(j == 0 ? all_lanes(1) : negated(shifts_[j])), w, b);
      if (j == 0) continue;
      if (fit_.ridge > 0) squares = multiply_add(times(exactly<Real>(all_lanes(-fit_.ridge)), w), w, squares);
      largest = larger(largest, magnitude(rounded(w)) * peaks_[j]);
      record_.set(t * fit_.d + j - 1, rounded(w));
    }
    record_.set(fit_.intercepts() + t, rounded(b));
    // As in `normal_equations_error` and `meets_contract`.
    const Vec lengths = square_root(raw_[y]) + square_root(length);
    require(sensitivity_ * lengths <= all_lanes(kSafeError) * larger(largest, magnitude(rounded(b))));
    if (!fit_.statistics) return;
    // The squares are a difference. In an exact fit they keep no digits, and need only err by no more than QR's would.
    const Vec error = all_lanes(kUnitError) * lengths * lengths;
    const Vec allowed = larger(all_lanes(kRoundoff / kLeastResidualShare) * rounded(squares),
                               all_lanes(kFactorNoise * kFactorNoise) * raw_[y]);
    require(error <= allowed);
    describe_target(t, larger(rounded(squares), zero()));
  }

  [[nodiscard]] LINREG_HOST_DEVICE Vec df_residual() const {
    return peaks_[0] - rank_ - all_lanes(fit_.intercept ? 1 : 0);
  }

  LINREG_HOST_DEVICE void describe_target(int t, Vec squares) {
    const int y = p_ + t;
    const Vec unknown = all_lanes(kUnknown);
    const Vec variance = fit_.ridge > 0 ? unknown : choose(df_residual() > zero(), squares / df_residual(), unknown);
    for (int j = 1; j < p_; ++j)
      record_.set(fit_.std_errors() + t * fit_.d + j - 1,
                  choose(is_flat(j), unknown, choose(roles_[j] > zero(), unknown, square_root(variance * inverse(j)))));
    record_.set(fit_.intercept_std_errors() + t, fit_.intercept ? choose(relates_constant_ > zero(), unknown,
                                                                         square_root(variance * intercept_variance_))
                                                                : unknown);
    const Vec total = fit_.intercept ? centred_[y] : choose(spans_constant_ > zero(), centred_[y], raw_[y]);
    require(total >= all_lanes(kUnitError / kMostInverseError) * raw_[y]);
    record_.set(fit_.r_squared() + t, all_lanes(1) - squares / total);
  }

  [[nodiscard]] LINREG_HOST_DEVICE Vec reasons() const {
    const auto bit = [](Reason reason) { return all_lanes(static_cast<double>(reason)); };
    Vec sum = zero();
    for (int y = p_; y < m_; ++y) sum = choose(is_flat(y), bit(Reason::constant_target), sum);
    sum = sum + choose(rank_ < all_lanes(fit_.d), bit(Reason::dependent_columns), zero());
    sum = sum + (fit_.intercept ? zero() : bit(Reason::no_intercept));
    return sum + (fit_.ridge > 0 ? bit(Reason::penalised)
                                 : choose(df_residual() > zero(), zero(), bit(Reason::no_residual_df)));
  }

  Vec is_solved_{}, spans_constant_{}, relates_constant_{};  // Each is above 0 where it is so.
  // Among the columns in relations, the extremes of `spread`; and the shares of the terms that were cleared.
  Vec shortest_related_{}, longest_related_{}, relation_error_{};
  Vec rank_{}, perturbation_{}, inverse_norm_{}, sensitivity_{}, intercept_variance_{};
  const SmallFit fit_;
  const double* tolerances_;
  const double* most_squares_;  // For each row of a column in a relation. Past that, a few rows may be hiding the rest.
  int first_, p_, m_;
  LaneArray<Vec> shifts_, peaks_{}, roles_{};
  LaneArray<Vec> raw_, centred_;  // Each column's squares about its shift, and about its mean.
  LaneArray<Real> a_{}, pivot_row_, scaled_row_;
  LaneArray<Vec> record_;
};
