#include "data/streaming_qr.hpp"

#include <cmath>

#include "base/errors.hpp"
#include "cpu/factorizations.hpp"
#include "solve/cholesky_qr.hpp"

namespace linreg {
namespace {

/// Sums and lengths stay this far inside the range of f64.
constexpr double kLargest = 1e300;
constexpr double kSmallest = 1e-300;
/// Rows whose weights or sizes are no further apart than this may be taken together.
constexpr double kMostImbalance = 1e4;

/// The length of (a, b). std::hypot alone would take a third of the time of a row.
double length(double a, double b) {
  const double squares = a * a + b * b;
  return squares > 1e-290 && squares < 1e290 ? std::sqrt(squares) : std::hypot(a, b);
}

/// A Cholesky factor errs by the roundoff times the condition of the Gram matrix, which X can afford to be 1e4. Y
/// can afford more, since there it costs digits of the residual alone.
bool is_accurate(const TriangularFactor& all, const Moments& moments, Index features) {
  const Index in_x = std::ranges::lower_bound(all.columns(), features) - all.columns().begin();
  if (all.inverse_norm() > 1e3) return false;
  return all.inverse_norm() <= 1e2 || all.subset(moments, first_indices(in_x)).inverse_norm() <= 1e2;
}

StreamingQr tally_by_gram(Passes& passes, WeightTotals totals) {
  const Moments moments = measure(passes, true, Detail::everything);
  Indices columns = first_indices(moments.features);
  std::erase_if(columns, [&](Index j) { return moments.norm[j] == 0; });
  std::optional<Solved> solved = solve_gram(passes, moments, columns, Vector::Zero(std::ssize(columns)));
  const bool accurate = solved && is_accurate(solved->triangle, moments, passes.rows().x.cols);
  const TriangularFactor factor = accurate ? std::move(solved->triangle) : reorthogonalise(passes, moments, columns);

  StreamingQr tally(moments.features);
  tally.totals = totals;
  tally.weight = {moments.weight / moments.frame.weight_scale};
  for (Index j = 0; j < moments.features; ++j) tally.mean[j] = times_two_to(moments.centre(j), -moments.exponent(j));
  const Vector units = Vector::Map(&moments.frame.scale[1], moments.features)(columns);
  const Vector lengths = (factor.norm() / std::sqrt(moments.frame.weight_scale)).cwiseQuotient(units);
  if (!(lengths.array() > kSmallest).all())
    fail(ErrorCode::overflow, "a column times its weights is below 1e-300: rescale it");
  RowMatrix::Map(tally.triangle.data(), moments.features, moments.features)(columns, columns) =
      factor.u() * lengths.asDiagonal();
  return tally;
}

}  // namespace

double StreamingQr::size() const {
  if (empty()) return 0;
  const double centre = rounded(mean).cwiseAbs().maxCoeff();
  return std::sqrt(columns()) * r().cwiseAbs().maxCoeff() + std::max(1.0, std::sqrt(weight.high)) * centre;
}

void StreamingQr::check_range(double more_weight, double more_size) const {
  if (weight.high + more_weight < kLargest && size() + more_size < kLargest) return;
  fail(ErrorCode::overflow, "the sum of the weights or the length of a column would pass 1e300: rescale the data");
}

/// Givens rotations take the row, which is zero before `first`, into the triangle.
void StreamingQr::fold(Vector& row, Index first) {
  const Index m = columns();
  double* const z = row.data();
  for (Index i = first; i < m; ++i) {
    if (z[i] == 0) continue;
    double* const top = &triangle[i * m];
    const double both = length(top[i], z[i]);
    const double cosine = top[i] / both;
    const double sine = z[i] / both;
    top[i] = both;
    for (Index j = i + 1; j < m; ++j) {
      const double above = top[j];
      top[j] = cosine * above + sine * z[j];
      z[j] = cosine * z[j] - sine * above;
    }
  }
}

/// Takes many rows into the triangle: by blocks of reflections, where that is faster. Only rotations keep the digits
/// of light rows beside heavy ones.
void StreamingQr::fold_all(const Eigen::Ref<const Matrix>& rows, bool triangular, int threads) {
  const Index m = columns();
  Vector scratch(m);
  if (triangular ? m >= 200 : rows.rows() >= 8) {
    const Eigen::ArrayXd mine = r().cwiseAbs().colwise().maxCoeff();
    const Eigen::ArrayXd theirs = rows.cwiseAbs().colwise().maxCoeff();
    const Eigen::ArrayXd least = mine.min(theirs);
    if ((least == 0 || mine.max(theirs) <= kMostImbalance * least).all()) {
      const Vector units =
          mine.max(theirs).max(kSmallest).unaryExpr([](double size) { return std::ldexp(1.0, std::ilogb(size)); });
      Matrix stacked(m + rows.rows(), m);
      stacked << r(), rows;
      stacked *= units.cwiseInverse().asDiagonal();
      RowMatrix::Map(triangle.data(), m, m) = qr_triangle(stacked, threads) * units.asDiagonal();
      return;
    }
  }
  for (Index i = 0; i < rows.rows(); ++i) fold(scratch = rows.row(i), triangular ? i : 0);
}

/// Moves the mean to that of both sets of rows. The gap between their means is one more row.
void StreamingQr::join(const DoubleDoubles& other_mean, DoubleDouble other_weight, Vector& scratch) {
  const DoubleDouble sum = weight + other_weight;
  // The new mean is measured from the heavier set's, so that it is accurate however uneven they are.
  const bool other_is_heavier = other_weight.high > weight.high;
  const double lighter = std::min(other_weight.high, weight.high);
  const double share = lighter / sum.high;
  const double root = std::sqrt(lighter) * std::sqrt(1 - share);
  for (Index j = 0; j < columns(); ++j) {
    const DoubleDouble gap = other_mean[j] - mean[j];
    scratch[j] = root * rounded(gap);
    mean[j] = other_is_heavier ? other_mean[j] - gap * share : mean[j] + gap * share;
  }
  weight = sum;
  fold(scratch, 0);
}

void StreamingQr::add(const Eigen::Ref<const Matrix>& rows, int threads) {
  const auto s = rows.col(0).array();
  const auto data = rows.rightCols(columns());
  const auto sizes = data.cwiseAbs().rowwise().maxCoeff().array() * s.sqrt().max(1.0);
  check_range(s.sum(), (s > 0).select(sizes, 0.0).sum());
  Vector scratch(columns());
  DoubleDoubles values(columns());
  if (rows.rows() >= 8 && s.minCoeff() > kSmallest && s.maxCoeff() <= kMostImbalance * s.minCoeff()) {
    DoubleDouble total;
    for (const double own : s) total += DoubleDouble{own};
    Matrix centred = data.rowwise() - data.row(0);
    const Eigen::RowVectorXd offsets = (s / total.high).matrix().transpose() * centred;
    centred = (centred.rowwise() - offsets).array().colwise() * s.sqrt().eval();
    for (Index j = 0; j < columns(); ++j) values[j] = two_sum(data(0, j), offsets[j]);
    fold_all(centred, false, threads);
    join(values, total, scratch);
  } else {
    for (Index i = 0; i < rows.rows(); ++i) {
      for (Index j = 0; j < columns(); ++j) values[j].high = data(i, j);
      if (s[i] > 0) join(values, {s[i]}, scratch);
    }
  }
  for (const double own : s) {
    if (own > 0) totals.merge({1, std::log(own)});
  }
}

void StreamingQr::merge(const StreamingQr& other, int threads) {
  if (other.empty()) return;
  check_range(other.weight.high, other.size());
  if (empty()) {
    *this = StreamingQr(other);
    return;
  }
  Vector scratch(columns());
  fold_all(other.r(), true, threads);
  join(other.mean, other.weight, scratch);
  totals.merge(other.totals);
  input_was_f32 = input_was_f32 || other.input_was_f32;
}

void StreamingQr::decay(double factor) {
  if (weight.high * factor < kSmallest) {  // No weight is left.
    *this = StreamingQr(columns());
    return;
  }
  weight = weight * factor;
  totals.log_weights += static_cast<double>(totals.rows) * std::log(factor);
  Vector::Map(triangle.data(), std::ssize(triangle)) *= std::sqrt(factor);
}

void add_rows(Passes& passes, StreamingQr& tally) {
  const Rows& rows = passes.rows();
  if (rows.count() == 0) return;
  const auto check_values = [&] {
    try {
      passes.scan();
    } catch (const NoWeight&) {
      return;  // Rows that do not count are welcome here.
    }
  };
  const Index before = tally.totals.rows;
  if (is_short(rows)) {
    const std::vector<double> values = passes.sample(first_indices(rows.count()));
    const auto all = Matrix::Map(values.data(), rows.count(), rows.columns());
    if (!all.allFinite() || all.col(0).minCoeff() < 0) check_values();
    tally.add(all, passes.threads());
  } else if (const WeightTotals totals = passes.weight_totals(); totals.rows > 0) {
    tally.merge(tally_by_gram(passes, totals), passes.threads());
  } else {
    check_values();
  }
  if (tally.totals.rows > before && rows.x.type == ElementType::f32) tally.input_was_f32 = true;
}

}  // namespace linreg
