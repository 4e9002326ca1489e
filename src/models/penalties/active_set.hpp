#pragma once

#include <exception>

#include "models/penalties/face.hpp"

namespace linreg::penalties {

/// The Gram matrix has lost digits that the solution needs: solve again from the columns themselves.
struct NeedsColumns : std::exception {};

/// Minimises ||A v - b||^2 / 2 plus a Term for each coefficient, in a finite number of steps.
///
/// It is the primal active-set method of Lawson and Hanson (1974), with the lasso's kink at zero as one more bound
/// (Osborne, Presnell and Turlach, 2000). Between kinks and bounds the objective is quadratic, so a Newton step on the
/// free coefficients either minimises it or meets a bound, where that coefficient stays. Then those that violate the
/// optimality conditions most are set free, several at a time. Each solve starts from the last, and from its factor.
class ActiveSet {
 public:
  /// `columns` must outlive it. Between solves, those that are not free may change, and more may be added.
  ActiveSet(const Columns& columns, Backend& host, double rank_tolerance)
      : all_(columns), face_(columns, host), rank_tolerance_(rank_tolerance) {}

  /// A new start within the bounds. `offset` is the residual at v = 0, or with a Gram matrix the gradient there.
  void reset(Vector start, Vector offset, double target_length);
  /// Throws NeedsColumns, or Error if it does not converge.
  void solve(Terms terms);

  [[nodiscard]] const Vector& coefficients() const { return v_; }
  /// A^T (A v - b).
  [[nodiscard]] const Vector& gradient() const { return g_; }
  /// A v - b, unless there is only a Gram matrix.
  [[nodiscard]] const Vector& residual() const { return r_; }
  [[nodiscard]] double squares() const { return squares_; }
  [[nodiscard]] const Indices& free_columns() const { return face_.columns(); }
  /// Since the last call of this.
  Index take_steps() { return std::exchange(steps_, 0); }
  /// The slope that is only rounding, for any coefficient at `v` whose column has this length.
  [[nodiscard]] double noise(const Term& term, double v, double length) const {
    return noise_ * length + kSlopeNoise * term.slope_size(v);
  }

 private:
  enum class State : char {
    held,
    free,
    stuck,     ///< It could not move when it was set free, so its slope is rounding.
    dependent  ///< It depends on the free columns, and gains nothing by taking the place of one.
  };

  [[nodiscard]] double noise(Index j) const { return noise(terms_[j], v_[j], all_.lengths[j]); }
  [[nodiscard]] double gain(Index j) const { return terms_[j].gain(v_[j], g_[j]); }
  /// The sum of the sizes of the parts of a slope.
  [[nodiscard]] double slope_size(Index j) const { return size_ * all_.lengths[j] + terms_[j].slope_size(v_[j]); }
  /// The bound or kink that a free coefficient meets in this direction.
  [[nodiscard]] double limit(Index j, double direction) const;

  [[nodiscard]] double objective() const;
  void evaluate();
  void refactor(Index valid);
  void set_free(const Indices& candidates, bool must_gain);
  void exchange(Index j);
  bool set_free_carefully(Index j, bool must_gain, bool is_first);
  void hold(Index place, Vector& along);
  [[nodiscard]] Indices violators(Index most) const;
  [[nodiscard]] double face_excess() const;
  void descend();
  void finish();
  [[noreturn]] void give_up() const;

  const Columns& all_;
  Face face_;
  double rank_tolerance_;
  Terms terms_;
  std::vector<State> states_;
  Vector v_, signs_, offset_, r_, g_;
  double target_length_ = 0;
  double size_ = 0;  // The sum of the lengths of b and of all terms of A v.
  double squares_ = 0;
  double noise_ = 0;
  double travel_ = 0;          // The sum of the lengths of the changes to r since it was computed afresh.
  double most_objective_ = 0;  // Steps that diverge would pass any test that is relative to their own size.
  bool is_careful_ = false;    // Whether refinement has stalled, so that all pivots come from the columns.
  bool is_settling_ = false;
  bool is_condition_known_ = false;
  int steps_on_face_ = 0;
  Index steps_ = 0;
};

}  // namespace linreg::penalties
