// The fits of moving windows, from sums to which rows are only ever added.
//
// The windows of a stretch share a core of rows. Its sums come from a binary tree over all rows, in O(log n) steps for
// the whole stretch. Each window adds to them some rows before the core and some after it, and those running sums grow
// outwards from the core, as in the sliding maximum of van Herk (1992). All are taken about the core's mean. So a
// window's answer depends on no row outside it, to the last bit.
//
// Each lane takes a stretch or a node. The host has a lane for each element of a vector, and a GPU one for each thread.
// So this file has no guard and no namespace. Whoever includes it has included windows.hpp, and declared:
//
//   kLanes, kFixedStride (or 0), and Vec, with a double in each lane, arithmetic operators and comparisons
//   all_lanes, load_lanes, store_lanes, square_root, larger
//   for Real, which is Vec or a double-double: exactly, rounded, add_up, times, multiply_add, negated, reciprocal,
//   choose

/// Values of all lanes, one after another.
template <class Real>
struct LaneArray {
  static constexpr int kParts = sizeof(Real) / sizeof(Vec);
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
      : shifts(room), peaks(room.from(m)), gram(room.from(2 * m).as<Real>()) {}

  LaneArray<Vec> shifts;  ///< Only a node and a core keep theirs.
  LaneArray<Vec> peaks;   ///< The largest magnitude in each column. In place of column 0's, the rows that have weight.
  /// Of the shifted columns, one after another: the products with the predictors before it, and then with itself.
  LaneArray<Real> gram;
};

/// Solves the normal equations by the sweep operator (Goodnight, 1979), and judges the answer as SmallSolver does.
template <class Real>
class WindowSolver {
 public:
  /// `room` has two arrays of Vec and two of Real, of m values each.
  LINREG_HOST_DEVICE WindowSolver(const WindowJob& job, LaneArray<Vec> shifts, LaneArray<Vec> room,
                                  LaneArray<Vec> record)
      : fit_(job.fit),
        tolerances_(job.tolerances),
        first_(job.fit.intercept ? 0 : 1),
        p_(1 + job.fit.d),
        m_(p_ + job.fit.k),
        shifts_(shifts),
        raw_(room),
        centred_(room.from(m_)),
        pivot_row_(room.from(2 * m_).as<Real>()),
        scaled_row_(pivot_row_.from(m_)),
        record_(record) {}

  /// Fills in the record of the rows of `left` and `right` together, but for their number. It overwrites `both`.
  LINREG_HOST_DEVICE void solve(const WindowSums<Real>& left, const WindowSums<Real>& right,
                                const WindowSums<Real>& both) {
    is_solved_ = all_lanes(1);
    a_ = both.gram;
    peaks_ = both.peaks;
    add(left, right);
    measure_columns();
    for (int j = first_; j < p_; ++j) sweep(j, 0);
    judge_rank();
    if (fit_.statistics && !fit_.intercept) judge_constant();
    if (fit_.ridge > 0) {  // The rank is judged without the ridge.
      add(left, right);
      for (int j = first_; j < p_; ++j) sweep(j, j > 0 ? fit_.ridge : 0);
    }
    find_sensitivity();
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

  LINREG_HOST_DEVICE void sweep(int pivot, double ridge) {
    const LaneArray<Real> row = pivot_row_;
    const LaneArray<Real> scaled = scaled_row_;
    const int p = p_;
    const int m = m_;
    const Real size = add_up(a_[diagonal(pivot)], exactly<Real>(all_lanes(ridge)));
    require(choose(is_flat(pivot), all_lanes(1), rounded(size)) > zero());
    const Real share = choose(is_flat(pivot), exactly<Real>(zero()), reciprocal(size));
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
      column.set(above, multiply_add(row[j], factor, column[above]));
      column = column.from(above + 1);
    }
    for (int j = 0; j < m; ++j) a_.set(entry(pivot, j), j == pivot ? negated(share) : scaled[j]);
  }

  /// The trace of an inverse bounds its norm. That of the centred columns tells their rank. Rounding is relative to
  /// the columns as they were summed, so their trace tells the error.
  LINREG_HOST_DEVICE void judge_rank() {
    Vec trace = zero();
    Vec summed_trace = fit_.intercept ? inverse(0) * raw_[0] : zero();
    rank_ = zero();
    has_constant_column_ = zero();
    for (int j = 1; j < p_; ++j) {
      trace = trace + inverse(j) * (fit_.intercept ? centred_[j] : raw_[j]);
      summed_trace = summed_trace + inverse(j) * raw_[j];
      rank_ = rank_ + choose(is_flat(j), zero(), all_lanes(1));
      has_constant_column_ = has_constant_column_ + choose(is_flat(j), peaks_[j], zero());
    }
    require(summed_trace < all_lanes(kMostInverseError / kUnitError));
    require(all_lanes(kInverseNormMargin) * square_root(trace) * perturbation_ < all_lanes(1));
    inverse_norm_ = square_root(larger(trace, all_lanes(1)));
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
    const LaneArray<Real> a = a_;
    Vec most = zero();
    Vec of_intercept = zero();
    Real variance = exactly<Real>(zero());
    for (int i = first_; i < p_; ++i) {
      Vec squares = zero();
      Real to_intercept = fit_.intercept ? negated(a[place(0, i)]) : exactly<Real>(zero());
      for (int j = first_; j < p_; ++j) {
        const Real value = a[entry(i, j)];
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
                  choose(is_flat(j), unknown, square_root(variance * inverse(j))));
    record_.set(fit_.intercept_std_errors() + t, fit_.intercept ? choose(has_constant_column_ > zero(), unknown,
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

  Vec is_solved_{}, spans_constant_{}, has_constant_column_{};  // Each is above 0 where it is so.
  Vec rank_{}, perturbation_{}, inverse_norm_{}, sensitivity_{}, intercept_variance_{};
  const SmallFit fit_;
  const double* tolerances_;
  int first_, p_, m_;
  LaneArray<Vec> shifts_, peaks_{};
  LaneArray<Vec> raw_, centred_;  // Each column's squares about its shift, and about its mean.
  LaneArray<Real> a_{}, pivot_row_, scaled_row_;
  LaneArray<Vec> record_;
};

template <class Real>
class WindowWorker {
 public:
  /// `scratch` has WindowJob::scratch_size values for each lane.
  LINREG_HOST_DEVICE WindowWorker(const WindowJob& job, LaneArray<Vec> scratch)
      : job_(job),
        p_(1 + job.fit.d),
        m_(p_ + job.fit.k),
        row_(scratch),
        z_(scratch.from(m_).as<Real>()),
        solver_room_(z_.from(m_).template as<Vec>()),
        record_(solver_room_.from(2 * (1 + job.parts) * m_)),
        room_(record_.from(job.fit.record_size())) {}

  /// Sums the nodes of a level from `first` on, one for each lane. The level below is complete.
  LINREG_HOST_DEVICE void sum_nodes(int level, Index first) const {
    const Index count = job_.nodes_at(level);
    const Index children = job_.nodes_below(level - 1);
    sum_core([&](auto on_row, auto on_node) {
      for (Index i = 0; i < job_.leaf && level == 0; ++i)
        on_row([&](int lane) { return first + lane < count ? (first + lane) * job_.leaf + i : kNone; });
      for (Index i = 0; i < 2 && level > 0; ++i)
        on_node([&](int lane) { return first + lane < count ? children + 2 * (first + lane) + i : kNone; });
    });
    for (int lane = 0; lane < kLanes && first + lane < count; ++lane) {
      double* const node = job_.nodes + (job_.nodes_below(level) + first + lane) * job_.sums_size;
      for (int e = 0; e < job_.sums_size; ++e) node[e] = core().shifts.place(e)[lane];
    }
  }

  /// Fits the windows of the first stretches, one for each lane, of the `count` that there are.
  LINREG_HOST_DEVICE void fit_stretches(const Stretch* stretches, Index count) const {
    Stretch own[kLanes];
    Index most = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      own[lane] = lane < count ? stretches[lane] : Stretch{0, 0, 0, 0};
      most = own[lane].count > most ? own[lane].count : most;
    }
    sum_core([&](auto on_row, auto on_node) { visit_cores(own, on_row, on_node); });

    const Index start_step = job_.start_step;
    const Index end_step = job_.end_step;
    const auto before_core = [&](Index window) { return sums(2 + (start_step > 0 ? window : 0)); };
    clear(before_core(most - 1));
    for (Index window = most - 2; window >= 0; --window) {
      for (Index i = 0; i < start_step; ++i) {
        load_row(
            [&](int lane) { return window + 1 < own[lane].count ? own[lane].first + window * start_step + i : kNone; });
        add_row(before_core(i == 0 ? window + 1 : window), before_core(window));
      }
    }
    WindowSolver<Real> solver(job_, core().shifts, solver_room_, record_);
    for (Index window = 0; window < most; ++window) {
      for (Index i = 0; i < end_step && window > 0; ++i) {
        load_row(
            [&](int lane) { return window < own[lane].count ? own[lane].end + (window - 1) * end_step + i : kNone; });
        add_row(core(), core());
      }
      solver.solve(before_core(window), core(), spare());
      for (int lane = 0; lane < kLanes; ++lane) {
        if (window >= own[lane].count) continue;
        double* const record = &job_.records(0, own[lane].record + window);
        for (int e = 0, size = job_.fit.record_size(); e < size; ++e) record[e] = record_.place(e)[lane];
      }
    }
  }

 private:
  /// In place of the number of a row or a node, for a lane that has none to add.
  static constexpr Index kNone = -1;

  [[nodiscard]] LINREG_HOST_DEVICE WindowSums<Real> sums(Index i) const { return {room_.from(i * job_.sums_size), m_}; }
  [[nodiscard]] LINREG_HOST_DEVICE WindowSums<Real> core() const { return sums(0); }
  [[nodiscard]] LINREG_HOST_DEVICE WindowSums<Real> spare() const { return sums(1); }

  LINREG_HOST_DEVICE void clear(const WindowSums<Real> some) const {
    for (int e = 0, size = job_.sums_size; e < size; ++e) some.shifts.set(e, all_lanes(0));
  }

  /// Gives the callbacks the fewest nodes that lie within each core, and the rows that those leave at its edges.
  template <class OnRow, class OnNode>
  LINREG_HOST_DEVICE void visit_cores(const Stretch* own, OnRow on_row, OnNode on_node) const {
    const Index leaf = job_.leaf;
    Index first[kLanes], low[kLanes], high[kLanes], chosen[kLanes];
    Index most = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      first[lane] = own[lane].first + (own[lane].count > 0 ? own[lane].count - 1 : 0) * job_.start_step;
      low[lane] = divide_up(first[lane], leaf);
      high[lane] = job_.levels > 0 && own[lane].end / leaf > low[lane] ? own[lane].end / leaf : low[lane];
      const Index loose = own[lane].end - first[lane] - (high[lane] - low[lane]) * leaf;
      most = loose > most ? loose : most;
    }
    for (Index i = 0; i < most; ++i) {
      on_row([&](int lane) {
        const Index row = first[lane] + i + (first[lane] + i < low[lane] * leaf ? 0 : (high[lane] - low[lane]) * leaf);
        return row < own[lane].end ? row : kNone;
      });
    }
    for (int level = 0; level < job_.levels; ++level) {
      const Index below = job_.nodes_below(level);
      for (int side = 0; side < 2; ++side) {
        bool any = false;
        for (int lane = 0; lane < kLanes; ++lane) {
          const bool takes = low[lane] < high[lane] && (side == 0 ? low[lane] : high[lane]) % 2 == 1;
          chosen[lane] = !takes ? kNone : below + (side == 0 ? low[lane]++ : --high[lane]);
          any = any || takes;
        }
        if (any) on_node([&](int lane) { return chosen[lane]; });
      }
      for (int lane = 0; lane < kLanes; ++lane) {
        low[lane] /= 2;
        high[lane] /= 2;
      }
    }
  }

  /// Sums the rows and nodes that `visit` gives, about their mean. The running mean (West, 1979) is exact for a
  /// constant.
  template <class Visit>
  LINREG_HOST_DEVICE void sum_core(Visit visit) const {
    const WindowSums<Real> total = core();
    clear(total);
    Vec weight = all_lanes(0);
    const auto move_shifts = [&](Vec s, const LaneArray<Vec> values) {
      weight = weight + s;
      const Vec share = s / weight;
      for (int j = 1, m = m_; j < m; ++j) {
        const Vec shift = total.shifts[j];
        total.shifts.set(j, choose(s > all_lanes(0), multiply_add(share, values[j] - shift, shift), shift));
      }
    };
    if (job_.fit.intercept) {
      visit(
          [&](auto row_of) {
            load_row(row_of);
            move_shifts(row_[0], row_);
          },
          [&](auto node_of) {
            load_node(node_of, 2 * m_ + job_.parts);  // As far as its weight.
            move_shifts(rounded(spare().gram[0]), spare().shifts);
          });
    }
    visit(
        [&](auto row_of) {
          load_row(row_of);
          add_row(total, total);
        },
        [&](auto node_of) {
          load_node(node_of, job_.sums_size);
          add_node(spare(), total);
        });
  }

  template <class T>
  LINREG_HOST_DEVICE static void load_values(const MatrixView& view, const Index* rows, const LaneArray<Vec> to) {
    const T* from[kLanes];
    for (int lane = 0; lane < kLanes; ++lane)
      from[lane] = static_cast<const T*>(view.data) + rows[lane] * view.row_stride;
    for (Index j = 0, count = view.cols, step = view.col_stride; j < count; ++j) {
      for (int lane = 0; lane < kLanes; ++lane) to.place(j)[lane] = from[lane][j * step];
    }
  }

  LINREG_HOST_DEVICE static void load_view(const MatrixView& view, const Index* rows, const LaneArray<Vec> to) {
    if (view.type == ElementType::f64) return load_values<double>(view, rows, to);
    if (view.type == ElementType::f32) return load_values<float>(view, rows, to);
    for (Index j = 0; j < view.cols; ++j) {
      for (int lane = 0; lane < kLanes; ++lane) to.place(j)[lane] = element(view, rows[lane], j);
    }
  }

  /// A row of [s X Y] for each lane. The values of one without weight may be anything. A weight whose products might
  /// leave the range of f64 becomes NaN, which leaves its windows unsolved.
  template <class RowOf>
  LINREG_HOST_DEVICE void load_row(RowOf row_of) const {
    const Rows& all = job_.rows;
    Index rows[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      const Index row = row_of(lane);
      rows[lane] = row == kNone ? 0 : row;
      double s = row == kNone ? 0 : 1;
      if (all.weighted() && row != kNone) {
        s = element(all.weights, row, 0);
        s = s == 0 || is_within(s, kWeightRange * kWeightRange) ? s : kUnknown;
      }
      row_.data[lane] = s;
    }
    load_view(all.x, rows, row_.from(1));
    load_view(all.y, rows, row_.from(p_));
  }

  template <class NodeOf>
  LINREG_HOST_DEVICE void load_node(NodeOf node_of, int size) const {
    const LaneArray<Vec> to = spare().shifts;
    for (int lane = 0; lane < kLanes; ++lane) {
      const Index node = node_of(lane);
      const double* const from = job_.nodes + (node == kNone ? 0 : node * job_.sums_size);
      for (int e = 0; e < size; ++e) to.place(e)[lane] = node == kNone ? 0 : from[e];
    }
  }

  /// Writes the sums of `from` and the loaded row.
  LINREG_HOST_DEVICE void add_row(WindowSums<Real> from, WindowSums<Real> to) const {
    const LaneArray<Vec> row = row_;
    const LaneArray<Vec> shifts = core().shifts;
    const LaneArray<Real> weighted = z_;
    const Real s = exactly<Real>(row[0]);
    const auto counts = row[0] > all_lanes(0);
    weighted.set(0, s);
    to.peaks.set(0, from.peaks[0] + choose(counts, all_lanes(1), all_lanes(0)));
    to.gram.set(0, add_up(from.gram[0], s));
    for (int j = 1, m = m_, p = p_, e = 1; j < m; ++j) {
      to.peaks.set(j, larger(from.peaks[j], choose(counts, magnitude(row[j]), all_lanes(0))));
      const Real z =
          choose(counts, add_up(exactly<Real>(row[j]), exactly<Real>(negated(shifts[j]))), exactly<Real>(all_lanes(0)));
      weighted.set(j, times(s, z));
      for (int i = 0, above = j < p ? j : p; i < above; ++i, ++e)
        to.gram.set(e, multiply_add(weighted[i], z, from.gram[e]));
      to.gram.set(e, multiply_add(weighted[j], z, from.gram[e]));
      ++e;
    }
  }

  /// Moves a node's sums to the core's shifts (Chan, Golub and LeVeque, 1983), and adds them.
  LINREG_HOST_DEVICE void add_node(const WindowSums<Real> node, const WindowSums<Real> to) const {
    const LaneArray<Real> offsets = z_;
    to.peaks.set(0, to.peaks[0] + node.peaks[0]);
    to.gram.set(0, add_up(to.gram[0], node.gram[0]));
    const LaneArray<Real> totals = solver_room_.as<Real>();  // Of the node's columns, about its own shifts.
    for (int j = 1, m = m_, p = p_, e = 1; j < m; ++j) {
      to.peaks.set(j, larger(to.peaks[j], node.peaks[j]));
      const Real offset = add_up(exactly<Real>(node.shifts[j]), exactly<Real>(negated(to.shifts[j])));
      const Real moved = multiply_add(offset, node.gram[0], node.gram[e]);
      offsets.set(j, offset);
      totals.set(j, node.gram[e]);
      to.gram.set(e, add_up(to.gram[e], moved));
      ++e;
      for (int place = 1, above = j < p ? j : p; place <= above; ++place, ++e) {
        const int i = place < above ? place : j;
        to.gram.set(e,
                    add_up(to.gram[e], multiply_add(offsets[i], moved, multiply_add(totals[i], offset, node.gram[e]))));
      }
    }
  }

  const WindowJob& job_;
  int p_, m_;
  LaneArray<Vec> row_;
  LaneArray<Real> z_;
  LaneArray<Vec> solver_room_, record_, room_;
};
