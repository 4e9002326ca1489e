// The steps come in runs, each from a gradient in compensated arithmetic, so that rounding does not limit the result.
// A small gradient does not prove a small error. So the fit ends when the ridge bounds the error by the gradient, or
// else when a whole run no longer moves any term.
#include "solve/iteration.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "backend/accuracy.hpp"
#include "backend/rank_rule.hpp"
#include "base/errors.hpp"
#include "base/interrupt.hpp"
#include "data/checks.hpp"
#include "solve/basis.hpp"
#include "solve/minimum_norm.hpp"

namespace linreg {
namespace {

using Array = Eigen::ArrayXd;

/// The first run cuts the scaled gradient by about as much as f64 can. Later ones need only find what it has missed.
constexpr double kFirstReduction = 1e-14;
constexpr double kLaterReduction = 1e-8;
constexpr int kMostRuns = 12;
/// A product with the Hessian errs by about this many roundoffs of its norm, times the digits that centring cancels.
/// Under that, a gradient is noise, and steps along it would leave the span of the rows.
constexpr double kProductRoundings = 16;
constexpr double kMostProductError = 1e-4;
/// Along a flatter direction than this, the columns may differ only by f32's rounding. It takes the rank rule to tell.
constexpr double kLeastCurvature = kSuspectRoundings * kSingleRounding * kSuspectRoundings * kSingleRounding;
/// A column whose spread is under this many roundoffs of its size is constant.
constexpr double kConstantRoundings = 2;
/// A random vector of about unit entries has a part in the null space if a first run misses this much of some entry.
constexpr double kLeastNullShare = 1e-6;
/// Up to two further runs refine that part, each by this factor, until one moves it by no more than rounding would.
constexpr double kNullReduction = 1e-6;
constexpr double kNullRounding = 1e-13;
/// An estimate from one random vector is rarely more than this many times too low.
constexpr double kSamplingMargin = 10;
/// A column is far from zero if its mean is more than this many standard deviations away.
constexpr double kMostDistance = 100;
/// A null space of up to so many dimensions is worth finding whole. A null vector adds one if it has this share outside
/// the span of the others, since less would have too few digits.
constexpr Index kMostNullVectors = 8;
constexpr double kLeastNewShare = 1e-3;
/// As a share of a usual column's squares.
constexpr double kNegligibleRidge = 1e-6;

/// Where a factor could take its place, the iteration must keep the contract, and only the ridge's bound may end it.
enum class Proof { optional, required };

Indices columns_that_vary(const Moments& moments) {
  Indices columns = first_indices(moments.features);
  std::erase_if(columns, [&](Index j) { return moments.norm[j] <= kConstantRoundings * kRoundoff * moments.size[j]; });
  return columns;
}

/// Solves H w = g, where H is the centred Gram matrix of the varying columns plus the ridge, in the frame's units.
class Iteration {
 public:
  Iteration(Passes& passes, const Options& options, Index most_steps, Proof proof)
      : passes_(passes),
        moments_(measure(passes, options.intercept, Detail::columns)),
        map_(moments_, columns_that_vary(moments_), {}, {options.ridge}),
        kept_(map_.kept()),
        most_steps_(most_steps),
        needs_proof_(proof == Proof::required),
        error_(options.tolerance > 0 ? options.tolerance
               : needs_proof_        ? kContractError
                                     : kIterationError),
        scales_(Array::Map(&moments_.frame.scale[1], moments_.features)(kept_)),
        sizes_(moments_.size(kept_)),
        centres_(Array::NullaryExpr(scales_.size(), [&](Index i) { return rounded(moments_.centre(kept_[i])); })),
        penalties_(map_.penalty_diagonal().array().square()),
        diagonal_(moments_.norm(kept_).array().square() + penalties_),
        unit_(diagonal_.inverse()),
        inverse_(unit_) {
    for (Index t = 0; t < moments_.targets(); ++t)
      fits_.emplace_back(moments_, moments_.features + t, kept_, Vector::Zero(scales_.size()));
    if (kept_.empty()) return;
    const bool outweighs = (penalties_.sqrt() >= kLeastOutweighingRoot * sizes_).all();
    if (needs_proof_ && !outweighs) give_up();
    const std::vector<double> largest = passes.scan();
    peaks_ = Array::Map(&largest[1], moments_.features)(kept_) * scales_;
    for (const Regression& fit : fits_) target_peaks_.push_back(largest[1 + fit.target] * moments_.scale(fit.target));
    const double cancelled = std::max(1.0, (sizes_ * inverse_.sqrt()).maxCoeff());
    product_error_ = std::min(kMostProductError, kProductRoundings * kRoundoff * cancelled);
    // An error e has |e_j| <= ||g|| / ridge in the caller's units, and the intercept's is the centres times e.
    const double reach = std::max((peaks_ / scales_).maxCoeff(), (centres_ / scales_).matrix().norm());
    error_for_gradient_ = reach / (options.ridge * moments_.frame.weight_scale);
    in_row_space_ = is_negligible(options.ridge * moments_.frame.weight_scale);
    if (in_row_space_) keep_to_row_space();
    if (!in_row_space_ && !is_tall()) scale_short_columns_alike();
  }

  Result solve() {
    std::vector<Regression*> open;
    for (Regression& fit : fits_) {
      if (!kept_.empty() && moments_.norm[fit.target] > 0) open.push_back(&fit);
    }
    std::vector<Regression*> unbounded;
    for (int round = 0; !open.empty(); ++round) {
      if (round == kMostRuns) give_up();
      Array floors(open.size());
      const Matrix gradients = true_gradients(open, round == 0, floors);
      Array enough(gradients.cols());
      for (Index i = 0; i < enough.size(); ++i) enough[i] = allowed_error(*open[i]) / error_for_gradient_;
      const Matrix steps = run(-gradients, round == 0 ? kFirstReduction : kLaterReduction, floors, enough / 2);
      for (Index i = 0; i < steps.cols(); ++i) {
        const bool is_bounded = callers_norm(gradients.col(i)) < enough[i];
        open[i]->advance(moments_, steps.col(i));
        if (round == 0 || !(is_bounded || has_settled(*open[i], steps.col(i)))) continue;
        if (!is_bounded) unbounded.push_back(open[i]);
        open[i] = nullptr;
      }
      std::erase(open, nullptr);
    }
    if (null_.is_exact && !unbounded.empty()) remove_null_parts(unbounded);
    // The null space of a wide X is too large to sample. In trials, a product's error times X's condition was more than
    // the drift along it.
    if (in_row_space_ && !is_tall() && !unbounded.empty() &&
        product_error_ * std::sqrt(largest_curvature_ / least_curvature_) > error_)
      give_up();
    return {map_.expand(fits_), -1, kUnknown, {}, passes_.count(), passes_.device(), error_};
  }

 private:
  /// A random vector's part in the null space of X. It is zero in the columns that depend on no others.
  struct NullVector {
    Vector v;
    bool is_exact = false;  ///< Whether X v is mere rounding.
  };

  [[noreturn]] void give_up() const {
    fail(ErrorCode::not_converged, "the iteration did not converge in ", passes_.count(),
         " passes: the columns of X are too nearly dependent, or too unlike in size. Give a larger ridge, or scale "
         "them");
  }

  [[nodiscard]] double allowed_error(const Regression& fit) const {
    const double largest = (rounded(fit.w).array().abs() * peaks_).maxCoeff();
    return error_ * std::max({largest, std::abs(fit.b.high), target_peaks_[fit.target - moments_.features]});
  }

  [[nodiscard]] double largest_change(const Eigen::Ref<const Vector>& step) const {
    return std::max((step.array().abs() * peaks_).maxCoeff(), std::abs(centres_.matrix().dot(step)));
  }

  /// Unlike the ridge's bound, a short step proves nothing. So a tolerance does not loosen this.
  [[nodiscard]] bool has_settled(const Regression& fit, const Eigen::Ref<const Vector>& step) const {
    return !needs_proof_ && largest_change(step) <= allowed_error(fit) * std::min(1.0, kIterationError / error_);
  }

  [[nodiscard]] double callers_norm(const Eigen::Ref<const Vector>& gradient) const {
    return (gradient.array() / scales_).matrix().norm();
  }

  /// Half of those of the objective. The first need not be exact, since a later one checks its run. `floors`
  /// get the scaled length that the rounding of dependent columns gives each.
  Matrix true_gradients(std::span<Regression* const> fits, bool is_first, Array& floors) {
    // Rounding could take a plain gradient out of the span of the rows, which only a ridge would undo.
    std::vector<Slope> slopes;
    if (is_first && !in_row_space_) slopes = plain_slopes(passes_, moments_, fits);
    if (slopes.empty()) slopes = exact_slopes(passes_, moments_, fits);
    Matrix gradients(scales_.size(), fits.size());
    for (Index i = 0; i < gradients.cols(); ++i) {
      map_.add_penalty_slope(fits[i]->w, slopes[i].centred);
      gradients.col(i) = rounded(slopes[i].centred);
      fits[i]->advance(moments_, {}, slopes[i].mean_residual);
      floors[i] = null_rounding_ * std::sqrt(slopes[i].squares / static_cast<double>(passes_.rows().count()));
    }
    return gradients;
  }

  /// H times each column. X is centred by giving the gradient kernel an intercept, and correcting its sums.
  Matrix times_hessian(const Matrix& w) {
    const Index p = 1 + moments_.features;
    Matrix c = Matrix::Zero(p, w.cols());
    for (Index t = 0; t < w.cols(); ++t) {
      for (Index i = 0; i < w.rows(); ++i) c(1 + kept_[i], t) = w(i, t) * scales_[i];
      c(0, t) = -centres_.matrix().dot(w.col(t));
    }
    const std::vector<double> values = passes_.gradient(span_of(c), false);
    Matrix products(w.rows(), w.cols());
    for (Index t = 0; t < w.cols(); ++t) {
      const double* const sums = &values[t * (p + 2)];
      for (Index i = 0; i < w.rows(); ++i) {
        const double centred = sums[1 + kept_[i]] * scales_[i] - sums[0] * centres_[i];
        products(i, t) = centred * moments_.frame.weight_scale + penalties_[i] * w(i, t);
      }
    }
    return products;
  }

  /// H v without the ridge, in compensated arithmetic: the difference of a target's gradients at a multiple of v and at
  /// 0.
  Vector exactly_times_gram(const Vector& v) {
    const Index target = moments_.features;
    const double scale = unit_scale(moments_.size[target]);
    Regression at_v(moments_, target, kept_, v / scale);
    Regression at_zero(moments_, target, kept_, Vector::Zero(v.size()));
    const std::vector<Slope> slopes = exact_slopes(passes_, moments_, std::array{&at_v, &at_zero});
    return Vector::NullaryExpr(v.size(),
                               [&](Index i) { return scale * rounded(slopes[0].centred[i] - slopes[1].centred[i]); });
  }

  /// One run from zero for each column of `residuals`, which share their passes. It ends when the scaled residual has
  /// fallen by `reduction`, to its floor or into the noise, or when its norm in the caller's units is `enough`.
  Matrix run(Matrix residuals, double reduction, const Array& floors, const Array& enough) {
    const auto preconditioned = [&](Index t) { return (residuals.col(t).array().square() * inverse_).sum(); };
    // Progress and rounding are measured on columns of unit length, whatever the preconditioner.
    const auto scaled = [&](Index t) { return std::sqrt((residuals.col(t).array().square() * unit_).sum()); };
    const auto squared_length = [&](const auto& w) { return (w.array().square() * diagonal_).sum(); };
    Matrix solutions = Matrix::Zero(residuals.rows(), residuals.cols());
    Matrix directions = inverse_.matrix().asDiagonal() * residuals;
    Array squares = Array::NullaryExpr(residuals.cols(), preconditioned);
    const Array wanted = reduction * Array::NullaryExpr(residuals.cols(), scaled) + floors;
    const auto is_done = [&](Index t) {
      const double noise = product_error_ * largest_curvature_ * std::sqrt(squared_length(solutions.col(t)));
      return scaled(t) <= wanted[t] + noise || callers_norm(residuals.col(t)) < enough[t];
    };
    for (Indices open = first_indices(residuals.cols()); std::erase_if(open, is_done), !open.empty();) {
      poll_interrupt();
      if (++steps_ > most_steps_) give_up();
      const Matrix changes = times_hessian(directions(Eigen::all, open));
      for (Index i = 0; i < changes.cols(); ++i) {
        const Index t = open[i];
        auto direction = directions.col(t);
        const double curvature = direction.dot(changes.col(i));
        const double scaled_curvature = curvature / squared_length(direction);
        if (is_probing_ && scaled_curvature <= kLeastCurvature) return solutions;
        if (!(scaled_curvature > kLeastCurvature && std::isfinite(curvature))) give_up();
        largest_curvature_ = std::max(largest_curvature_, scaled_curvature);
        least_curvature_ = std::min(least_curvature_, scaled_curvature);
        solutions.col(t) += squares[t] / curvature * direction;
        residuals.col(t) -= squares[t] / curvature * changes.col(i);
        const double before = std::exchange(squares[t], preconditioned(t));
        direction = (residuals.col(t).array() * inverse_).matrix() + squares[t] / before * direction;
      }
    }
    return solutions;
  }

  /// Where columns depend on each other, scaling them apart leaves eigenvalues as small as the ridge over a usual
  /// column's squares. Scaling them alike leaves those of the largest column over a usual one. In a tall X few are
  /// dependent, and it takes a run to find them, so only a tiny ridge is worth that.
  [[nodiscard]] bool is_negligible(double ridge) const {
    if (ridge == 0) return true;
    Array squares = diagonal_ / scales_.square();
    const auto middle = squares.begin() + squares.size() / 2;
    std::nth_element(squares.begin(), middle, squares.end());
    const double usual = *middle;
    return ridge <= usual * (is_tall() ? kNegligibleRidge : usual / squares.maxCoeff());
  }

  [[nodiscard]] bool is_tall() const { return passes_.rows().count() > diagonal_.size(); }

  /// In a wide X the short columns depend on each other, and scaling them apart spreads the eigenvalues down to the
  /// ridge. So the diagonal gets a floor, at which the columns' shares of it, each at most 1, add up to the number of
  /// rows. On counts of words, that took a half to a quarter of the steps.
  void scale_short_columns_alike() {
    const Array squares = (moments_.norm(kept_).array() / scales_).square();
    const Index n = passes_.rows().count();
    double floor = INFINITY;
    for (Index longer = 0, before = -1; longer > before && longer < n;) {
      floor = (squares <= floor).select(squares, 0).sum() / static_cast<double>(n - longer);
      before = std::exchange(longer, (squares > floor).count());
    }
    if (const Array floored = diagonal_.max(floor * scales_.square()); floored.allFinite())
      inverse_ = floored.inverse();
  }

  /// It is what the solution of H w = H v, without the ridge, misses of the random v of this number.
  NullVector find_null_vector(Index number) {
    const Array penalties = std::exchange(penalties_, Array::Zero(penalties_.size()));
    const Array inverse = std::exchange(inverse_, unit_);
    const Array lengths = diagonal_.sqrt();
    is_probing_ = true;
    Matrix probes(lengths.size(), number + 1);
    passes_.host().run(unified::Probes{ref_of(probes)});
    Vector v = probes.col(number).array() / lengths;
    double residual = 0;  // The length of X v.
    const auto refine = [&](const Matrix& product, double reduction) {
      residual = std::sqrt(std::abs(v.dot(product.col(0))));
      const Vector step = run(product, reduction, Array::Zero(1), Array::Zero(1));
      v -= step;
      return (step.array() * lengths).abs().maxCoeff();
    };
    double moved = refine(times_hessian(v), kFirstReduction);
    const bool is_found = (v.array() * lengths).abs().maxCoeff() > kLeastNullShare;
    for (int round = 0; is_found && round < 2 && moved > kNullRounding; ++round)
      moved = refine(exactly_times_gram(v), kNullReduction);
    is_probing_ = false;
    penalties_ = penalties;
    inverse_ = inverse;
    if (!is_found) return {Vector::Zero(v.size())};
    const double noise = std::min(kLeastNullShare, kSamplingMargin * std::max({moved, residual, kRoundoff}));
    v = ((v.array() * lengths).abs() > noise).select(v, 0);
    return {v, residual <= kSamplingMargin * kNullRounding * v.cwiseProduct(sizes_.matrix()).norm()};
  }

  /// Steps lead to the solution of least norm only if they stay in the span of the rows. For that, the columns that
  /// depend on others must all be scaled alike, in the caller's units.
  void keep_to_row_space() {
    Eigen::Array<bool, Eigen::Dynamic, 1> dependent = inverse_ > 0;
    if (is_tall()) {
      null_ = find_null_vector(0);
      dependent = null_.v.array() != 0;
    }
    if (!dependent.any()) return;
    // Shares that sum to one are dependent only to within their rounding, and the steps must not chase the difference.
    const Array squares = sizes_.square() * unit_;
    null_rounding_ = kRoundoff * std::sqrt(dependent.select(squares, 0).sum());
    const double least = dependent.select(inverse_.sqrt() * scales_, INFINITY).minCoeff();
    inverse_ = dependent.select((least / scales_).square(), inverse_);
  }

  /// Rounding still takes the steps out of that span, by about the roundoff times H's condition, and no gradient shows
  /// it. A random null vector samples that drift. If it is too large, it is projected out along further ones, which a
  /// large null space does not allow.
  void remove_null_parts(std::span<Regression* const> fits) {
    const double dimensions = std::max(1.0, (null_.v.array().square() * diagonal_).sum());  // An estimate.
    const Index most = dimensions > 2 * kMostNullVectors ? 1 : kMostNullVectors;
    // One sample is not trusted where a dependent column lies far from zero: a drift too small to show moves its term.
    const Array distances = sizes_ * unit_.sqrt();
    const bool trusts_sample = (null_.v.array() == 0 || distances <= kMostDistance).all();
    Matrix basis(scales_.size(), 0);  // Orthonormal in the caller's units.
    double excess = 0;                // The drift, over the allowed error.
    for (Index number = 0; number < most; ++number) {
      Vector q = ((number == 0 ? null_ : find_null_vector(number)).v.array() * scales_).matrix().stableNormalized();
      for (int round = 0; round < 2; ++round) q -= basis * (basis.transpose() * q);
      if (q.norm() < kLeastNewShare) return;
      q.normalize();
      basis.conservativeResize(Eigen::NoChange, number + 1);
      basis.col(number) = q;
      excess = 0;
      for (Regression* fit : fits) {
        const Vector step = -q.dot(rounded(fit->w).cwiseProduct(scales_.matrix())) * q.array() / scales_;
        excess = std::max(excess, std::sqrt(dimensions) * largest_change(step) / allowed_error(*fit));
        fit->advance(moments_, step);
      }
      if (trusts_sample && kSamplingMargin * excess <= 1) return;
    }
    if (excess > 1) give_up();
  }

  Passes& passes_;
  const Moments moments_;
  const MinimumNormMap map_;
  const Indices& kept_;
  Index most_steps_;
  bool needs_proof_;
  double error_;
  Index steps_ = 0;
  Array scales_, sizes_, centres_, penalties_, diagonal_;
  Array unit_;     // The inverse of the diagonal.
  Array inverse_;  // Of the preconditioner.
  Array peaks_;    // The largest magnitude in each column.
  std::vector<double> target_peaks_;
  bool in_row_space_ = false;
  bool is_probing_ = false;  // If so, a flat direction ends a run, and counts as null.
  NullVector null_;
  double product_error_ = 0;
  double null_rounding_ = 0;       // The norm of the dependent columns' roundings, if each has unit length.
  double largest_curvature_ = 1;   // Of H with a unit diagonal, as far as the steps have shown it.
  double least_curvature_ = 1;     // Likewise.
  double error_for_gradient_ = 0;  // Times the gradient's norm, it bounds the error of any term.
  std::vector<Regression> fits_;
};

}  // namespace

Result solve_by_iteration(Passes& passes, const Options& options, Index most_steps) {
  const Rows& rows = passes.rows();
  check_memory(static_cast<double>(rows.x.cols) * (32 + 24 * static_cast<double>(rows.y.cols)), rows);
  return Iteration(passes, options, most_steps, Proof::optional).solve();
}

std::optional<Result> try_ridge_by_iteration(Passes& passes, const Options& options, Index most_steps) {
  try {
    return Iteration(passes, options, most_steps, Proof::required).solve();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::not_converged) throw;
    return std::nullopt;
  }
}

}  // namespace linreg
