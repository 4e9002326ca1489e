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
//   all_lanes, load_lanes, store_lanes, square_root, larger, in_any_lane
//   for Real, which is Vec or a double-double: exactly, rounded, add_up, times, multiply_add, negated, reciprocal,
//   choose

#include "backend/window_solver-inl.hpp"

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
        record_(solver_room_.from(Index{2} * (1 + job.parts) * m_)),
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
