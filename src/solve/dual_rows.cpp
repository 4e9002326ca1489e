#include "solve/dual_rows.hpp"

#include "backend/accuracy.hpp"
#include "data/row_factor.hpp"
#include "solve/gram_sums.hpp"

namespace linreg {
namespace {

/// Rows are dropped by the lengths of columns. Those show each row's rounding while an ordinary row is this share of
/// the root mean square.
constexpr double kLeastRowShare = 1e-2;
constexpr Index kRowsForEvenness = 17;

/// From prepared rows of [s X Y].
DualRows take_apart(const DenseMatrix& values, Index d, bool intercept, RowWeights weights, ColumnSizes sizes) {
  const Index top = intercept ? 1 : 0;
  const auto columns = [&](Index left, Index count) {
    return values.share(values.block(top, left, values.rows - top, count));
  };
  return {std::move(weights), std::move(sizes), columns(1, d), columns(1 + d, values.cols - 1 - d)};
}

}  // namespace

DenseMatrix row_products(const DenseMatrix& b, Precision precision, double scale) {
  Backend& backend = b.backend();
  const Rows turned{b.transposed().view(backend.memory()), {}, {}};
  GramRequest request{.frame = Frame(1 + b.rows), .leading = 1 + b.rows, .precision = precision};
  std::fill_n(request.frame.scale.begin() + 1, b.rows, scale);
  return GramSums(backend.gram(turned, request), false)
      .scaled_gram(first_indices(b.rows), Vector::Constant(scale == 1 ? 0 : b.rows, scale));
}

Vector reflector_of(const Vector& roots) {
  Vector reflector;
  set_reflector(roots, reflector);
  return reflector;
}

void reflect(const Vector& reflector, const DenseMatrix& matrix) {
  const DenseMatrix normal = lend(matrix.backend(), reflector);
  matrix.backend().gemm(-1, normal, product(transposed(matrix), normal).transposed(), 1, matrix);
}

std::optional<DualRows> DualRows::of(Passes& passes, bool intercept) {
  Backend& backend = passes.backend();
  const Index d = passes.rows().x.cols;
  const Index k = passes.rows().y.cols;
  DenseMatrix values = passes.copy_rows(backend);
  const Vector given = to_host(values.share(values.col(0)));
  Indices kept = first_indices(values.rows);
  std::erase_if(kept, [&](Index i) { return given[i] == 0; });
  const Index n = std::ssize(kept);
  const Vector s = given(kept);
  if (n < (intercept ? 3 : 2) || !are_even_weights(s)) return std::nullopt;
  if (n < values.rows) {
    // A row of no weight may hold a value that must be reported.
    if (!column_squares(values).allFinite()) return std::nullopt;
    const DenseMatrix all = std::exchange(values, backend.allocate(n, values.cols));
    backend.run(unified::Gather{all, values, Selected(backend, kept)});
  }

  DenseMatrix given_y = copy_of(values.share(values.columns(1 + d, k)));
  RowWeights weights{std::move(kept), s, intercept ? reflector_of(s.cwiseSqrt()) : Vector()};
  ColumnSizes sizes = weights.centre(values.share(values.columns(1, d + k)));
  if (!sizes.are_in_range()) return std::nullopt;
  DualRows rows = take_apart(values, d, intercept, std::move(weights), std::move(sizes));
  rows.given_y = std::move(given_y);
  return rows;
}

std::optional<DualRows> DualRows::of_stream(Passes& passes, const RowFactor& factor, bool intercept) {
  const Index d = passes.rows().x.cols;
  const Index m = factor.columns();
  const double weight = rounded(factor.weight);
  if (!is_within(weight, kWeightRange)) return std::nullopt;
  const Vector means = rounded(factor.mean);
  const Eigen::ArrayXd norms = Vector::Map(factor.norms.data(), m);
  const Vector typical = (norms.square() / weight + means.array().square()).sqrt();
  ColumnSizes sizes =
      intercept ? ColumnSizes{means, norms, typical} : ColumnSizes{0 * means, std::sqrt(weight) * typical, typical};
  if (!sizes.are_in_range()) return std::nullopt;

  // Most rows of the factor hold only rounding errors. These all together are under the factor's noise.
  const DenseMatrix r = fetch(factor.r);
  Indices rows = first_indices(d);
  Vector shares = Vector::Zero(d);
  for (Index j = 0; j < d; ++j) {
    if (norms[j] > 0) shares = shares.cwiseMax(map_of(r).col(j).head(d).cwiseAbs() / norms[j]);
  }
  std::erase_if(rows, [&](Index i) { return shares[i] <= kFactorNoise / std::sqrt(d); });
  if (rows.size() < 2) return std::nullopt;
  // The mean is the first row, which an intercept leaves out.
  Matrix values(1 + rows.size(), 1 + m);
  values.col(0).setConstant(weight / static_cast<double>(values.rows()));
  values.rightCols(m) << std::sqrt(weight) * means.transpose(), map_of(r)(rows, Eigen::all);
  RowWeights weights{first_indices(values.rows()), values.col(0)};
  return take_apart(upload(passes.backend(), std::move(values)), d, intercept, std::move(weights), std::move(sizes));
}

bool DualRows::are_even(Passes& passes) const {
  const Index d = b.cols;
  if (!passes.has_rows()) {
    const std::vector<ColumnDigits> digits = passes.digits(0);
    const double root = std::sqrt(passes.weight_totals().rows);
    return std::ranges::all_of(
        first_indices(d), [&](Index j) { return digits[j].usual_size() * root >= kLeastRowShare * sizes.norms[j]; });
  }
  const DenseMatrix sample =
      passes.sample(pick(weights.rows, spread_rows(weights.weights.size(), kRowsForEvenness)), passes.host());
  const Index count = sample.rows - 1;
  const auto x = map_of(sample).middleCols(1, d);
  // One huge row moves the mean far from all the others, so those are measured from each other.
  const Matrix gaps = x.topRows(count) - (b.rows < weights.weights.size() ? 1 : 0) * x.bottomRows(count);
  const double weight = weights.weights.minCoeff() * static_cast<double>(weights.weights.size());
  const auto are_even_in = [&](const Vector& units) {
    std::vector<double> squares = to_vector(row_squares(gaps * units.asDiagonal()));
    std::erase(squares, 0.0);
    std::ranges::sort(squares);
    const double all = sizes.norms.head(d).cwiseProduct(units).squaredNorm();
    return !squares.empty() && squares[squares.size() / 4] * weight >= kLeastRowShare * kLeastRowShare * all;
  };
  // Large columns can hide a huge row in the caller's units, and those in which it is zero can with unit columns.
  return are_even_in(Vector::Ones(d)) && are_even_in(inverses_or_zeros(sizes.norms.head(d)));
}

ColumnSizes DualRows::y_sizes_with_peaks() const {
  ColumnSizes found = y_sizes();
  if (!given_y.empty()) found.typical = map_of(fetch(given_y)).cwiseAbs().colwise().maxCoeff();
  return found;
}

DenseMatrix DualRows::unreflected(const DenseMatrix& matrix) const {
  Backend& backend = matrix.backend();
  const Index n = weights.weights.size();
  DenseMatrix full = zeros(backend, n, matrix.cols);
  backend.run(unified::Gather{matrix, full.block(n - matrix.rows, 0, matrix.rows, matrix.cols)});
  if (n > matrix.rows) reflect(weights.reflector, full);
  return full;
}

Matrix DualRows::on_given_rows(Matrix combinations, Backend& host) const {
  return weights.weights.cwiseSqrt().asDiagonal() * map_of(unreflected(upload(host, std::move(combinations))));
}

}  // namespace linreg
