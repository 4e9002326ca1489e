#include "solve/factor_rows.hpp"

#include "base/errors.hpp"
#include "solve/cholesky_qr.hpp"
#include "solve/regression.hpp"

namespace linreg {
namespace {

/// A Cholesky factor errs by the roundoff times the square of ||U^-1||. X can afford four digits of that. With Y it may
/// be six, since there it costs digits of the residual alone.
constexpr double kMostInverseNormOfX = 1e2;
constexpr double kMostInverseNormWithY = 1e3;

/// So many rows of each chunk show how its columns were rounded.
constexpr Index kRowsForDigits = 31;
/// From this many columns on, a compensated gradient takes less time than summing the Gram matrix again.
constexpr Index kLeastColumnsForGradient = 64;

bool is_accurate(const TriangularFactor& all, Index features) {
  if (all.inverse_norm() > kMostInverseNormWithY) return false;
  const Index in_x = std::ranges::lower_bound(all.columns(), features) - all.columns().begin();
  if (all.inverse_norm() <= kMostInverseNormOfX || in_x == 0) return true;
  ConditionEstimate of_x(all.u().backend(), in_x);
  of_x.queue(all.u().block(0, 0, in_x, in_x), false);
  return of_x.inverse_norm() <= kMostInverseNormOfX;
}

/// Where X is well conditioned and only a lone target is nearly a combination of it, the factor's last column comes
/// from a refined fit: it holds U w above the length of the residual.
std::optional<TriangularFactor> factor_by_fit(Passes& passes, const Moments& moments, const Indices& columns) {
  const Index d = passes.rows().x.cols;
  const Index r = std::ssize(columns) - 1;
  if (passes.rows().y.cols != 1 || r < kLeastColumnsForGradient || columns.back() != d) return std::nullopt;
  const std::optional<Solved> of_x = NormalEquations(moments, {columns.begin(), columns.end() - 1}).finish();
  if (!of_x || of_x->triangle.inverse_norm() > kMostInverseNormOfX) return std::nullopt;
  const TriangularFactor& solver = of_x->triangle;
  Backend& backend = passes.backend();
  const DenseMatrix cross = backend.allocate(r, 1);
  moments.sums.centre(Selected(backend, solver.columns()), {}, d, cross);
  Regression fit(moments, d, solver.columns(), solver.solve(to_host(cross)));
  const Slope slope = exact_slopes(passes, moments, std::array{&fit})[0];
  const Vector step = -solver.solve(rounded(slope.centred));
  Vector last(r + 1);
  last << solver.times(rounded(fit.w) + step), std::sqrt(slope.squares_after(moments, step, rounded(slope.centred)));

  const DenseMatrix u = zeros(backend, r + 1, r + 1);
  backend.run(unified::Gather{solver.u(), u.block(0, 0, r, r)});
  backend.run(unified::Gather{upload(backend, last / moments.norm[d]), u.col(r)});
  return TriangularFactor(moments, columns, u, moments.norm(columns), TriangularFactor::kFromGram);
}

TriangularFactor accurate_factor(Passes& passes, const Moments& moments, const Indices& columns) {
  std::optional<Solved> solved = NormalEquations(moments, columns).finish();
  if (solved && is_accurate(solved->triangle, passes.rows().x.cols)) return std::move(solved->triangle);
  solved.reset();
  std::optional<TriangularFactor> by_fit = factor_by_fit(passes, moments, columns);
  return by_fit ? std::move(*by_fit) : reorthogonalise(passes, moments, columns);
}

/// From the `lengths` that some columns have in the frame.
Vector in_callers_units(const Moments& moments, const Indices& columns, const Vector& lengths) {
  const Vector units = Vector::Map(&moments.frame.scale[1], moments.norm.size())(columns);
  Vector own = (lengths / std::sqrt(moments.frame.weight_scale)).cwiseQuotient(units);
  if (!(own.array() > kSmallestTotal).all())
    fail(ErrorCode::overflow, "a column times its weights is below 1e-300: rescale it");
  return own;
}

Indices nonzero_columns(const Moments& moments, Index count) {
  Indices columns = first_indices(count);
  std::erase_if(columns, [&](Index j) { return moments.norm[j] == 0; });
  return columns;
}

RowTotals totals_of(Passes& passes, const Moments& moments, WeightTotals weights) {
  RowTotals totals{weights, {moments.weight / moments.frame.weight_scale}, {}, passes.digits(kRowsForDigits)};
  for (Index j = 0; j < moments.norm.size(); ++j)
    totals.mean.push_back(times_two_to(moments.centre(j), -moments.exponent(j)));
  return totals;
}

/// The factor for many targets. Nothing unless the Cholesky factor of X with each of them is accurate.
std::optional<StreamingQr> trapezoid_by_gram(Passes& passes, WeightTotals totals) {
  const Moments moments = measure(passes, true, Detail::gram);
  const Index d = moments.features;
  const Index k = moments.targets();
  const Indices columns = nonzero_columns(moments, d);
  const std::optional<Solved> solved = NormalEquations(moments, columns).finish();
  if (!solved || solved->triangle.inverse_norm() > kMostInverseNormOfX) return std::nullopt;
  const TriangularFactor& of_x = solved->triangle;
  const Matrix fitted = of_x.times(solved->solutions);
  const Eigen::RowVectorXd squares = moments.norm.tail(k).cwiseAbs2();
  const Eigen::RowVectorXd left = squares - fitted.colwise().squaredNorm();
  const Eigen::RowVectorXd terms = squares + (of_x.norm().asDiagonal() * solved->solutions).colwise().squaredNorm();
  if (!(terms.array() <= kMostInverseNormWithY * kMostInverseNormWithY * left.array()).all()) return std::nullopt;

  StreamingQr factor(d + k, d + 1);
  static_cast<RowTotals&>(factor) = totals_of(passes, moments, totals);
  auto r = RowMatrix::Map(factor.triangle.data(), d + 1, d + k);
  r(columns, columns) = to_host(of_x.u()) * of_x.norm().asDiagonal();
  r(columns, Eigen::seqN(d, k)) = fitted;
  r.row(d).tail(k) = left.cwiseSqrt();
  const Indices all = nonzero_columns(moments, d + k);
  Vector factors = Vector::Zero(d + k);
  factors(all) = in_callers_units(moments, all, moments.norm(all));
  r.array().rowwise() /= (moments.norm.array() > 0).select(moments.norm, 1.0).transpose().array();
  r *= factors.asDiagonal();
  return factor;
}

RowFactor factor_by_gram(Passes& passes, WeightTotals totals) {
  const Moments moments = measure(passes, true, Detail::everything);
  const Index m = moments.features;
  const Indices columns = nonzero_columns(moments, m);
  const TriangularFactor unit = accurate_factor(passes, moments, columns);

  const Vector lengths = in_callers_units(moments, columns, unit.norm());

  Backend& backend = passes.backend();
  RowFactor factor{totals_of(passes, moments, totals), zeros(backend, m, m), std::vector<double>(m)};
  Vector::Map(factor.norms.data(), m)(columns) = lengths;
  backend.run(unified::Scatter{unit.u(), factor.r, Selected(backend, columns), Selected(backend, columns, lengths)});
  return factor;
}

void check_values(Passes& passes) {
  try {
    passes.scan();
  } catch (const NoWeight&) {
    return;  // Rows that do not count are welcome here.
  }
}

void add_short(Passes& passes, StreamingQr& stream) {
  const DenseMatrix values = passes.copy_rows(passes.host());
  const auto rows = map_of(values);
  if (!rows.allFinite() || rows.col(0).minCoeff() < 0) check_values(passes);
  stream.add(rows, passes.host());
}

/// By reflections on the host, a block at a time. The values have been checked.
StreamingQr add_in_blocks(Passes& passes, StreamingQr stream) {
  constexpr Index kLeastRows = 256;  // Then the products outweigh reading and writing the factor.
  constexpr Index kUsualValues = Index{1} << 18;
  const Index n = passes.rows().count();
  const Index height = std::max(kLeastRows, kUsualValues / stream.columns());
  for (Index first = 0; first < n; first += height) {
    Indices block = first_indices(std::min(height, n - first));
    for (Index& row : block) row += first;
    stream.add(map_of(passes.sample(block, passes.host())), passes.host());
  }
  return stream;
}

}  // namespace

RowFactor factor_rows(Passes& passes) {
  const Rows& rows = passes.rows();
  if (rows.count() == 0) return {};
  if (const Index m = rows.columns() - 1; is_short(rows, m)) {
    StreamingQr stream(m, m);
    add_short(passes, stream);
    return to_row_factor(stream, passes.backend());
  }
  if (const WeightTotals totals = passes.weight_totals(); totals.rows > 0) return factor_by_gram(passes, totals);
  check_values(passes);
  return {};
}

void add_rows(Passes& passes, StreamingQr& stream) {
  if (is_short(passes.rows(), stream.height())) return add_short(passes, stream);
  const WeightTotals totals = passes.weight_totals();
  if (totals.rows == 0) return check_values(passes);
  if (!stream.is_trapezoid()) return stream.merge(to_streaming_qr(factor_by_gram(passes, totals)), passes.host());
  std::optional<StreamingQr> chunk = trapezoid_by_gram(passes, totals);
  if (!chunk) chunk = add_in_blocks(passes, stream.cleared());
  stream.merge(*chunk, passes.host());
}

}  // namespace linreg
