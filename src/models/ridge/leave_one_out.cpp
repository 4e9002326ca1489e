// A row's error when it is left out is its residual over 1 - leverage. Where the leverage is nearly 1, that is 0 / 0,
// and other routes are taken: one for a few such rows, as those of huge weight are, and one for when all rows are so.
#include "models/ridge/leave_one_out.hpp"

#include "models/ridge/folds.hpp"

namespace linreg {
namespace {

/// Bounds the width of a panel.
constexpr Index kMostModels = 2048;

/// Rows in the spectrum's directions, with their targets.
struct Rotated {
  Matrix u, y;
};

/// From rows of [X Y] in the caller's units.
Rotated rotate(const Spectrum& spectrum, const Matrix& rows) {
  const Moments& moments = spectrum.form.moments;
  const Matrix scaled = rows * Vector::Map(&moments.frame.scale[1], rows.cols()).asDiagonal();
  const Matrix kept = scaled(Eigen::all, spectrum.form.basis.kept.columns());
  return {to_host(product(lend(spectrum.directions.backend(), kept), spectrum.directions)),
          scaled.rightCols(moments.targets())};
}

RowFactor factor_without(RowPasses& passes, const Indices& rows) {
  std::vector<Range> between;
  Index next = 0;
  for (const Index row : rows) between.push_back({next, row - std::exchange(next, row + 1)});
  between.push_back({next, passes.rows().count() - next});
  return factor_ranges(passes, between, false).front();
}

// Given the fit to the other rows, the pivotal rows' errors e have a covariance K: their own noise plus that of the
// fit. Leaving out row i alone then gives the error (K^-1 e)_i / (K^-1)_ii, in which nothing cancels.
Matrix pivotal_sums(const Spectrum& spectrum, RowPasses& passes, const Indices& pivotal,
                    std::span<const double> penalties) {
  const Moments& moments = spectrum.form.moments;
  const Index count = std::ssize(pivotal);
  const Index m = passes.rows().columns() - 1;
  Backend& host = passes.host();
  const Matrix sample = to_host(passes.sample(pivotal, host));
  const Vector weights = sample.col(0) * moments.frame.weight_scale;

  // The other rows, as a factor about their mean; the mean then acts as one more row, of their whole weight.
  Matrix others(0, m);
  DoubleDoubles centre(m);
  double weight = 0;
  if (is_wide(passes.rows())) {
    Indices rest = first_indices(passes.rows().count());
    std::erase_if(rest, [&](Index row) { return std::ranges::binary_search(pivotal, row); });
    const Matrix rows = rest.empty() ? Matrix(0, 1 + m) : to_host(passes.sample(rest, host));
    weight = rows.col(0).sum();
    Vector mean = Vector::Zero(m);
    if (moments.intercept && weight > 0) mean = rows.rightCols(m).transpose() * rows.col(0) / weight;
    centre = to_double_doubles(mean);
    others = rows.col(0).cwiseSqrt().asDiagonal() * (rows.rightCols(m).rowwise() - mean.transpose());
  } else if (const RowFactor factor = factor_without(passes, pivotal); !factor.empty()) {
    weight = rounded(factor.weight);
    if (moments.intercept) centre = factor.mean;
    others.resize(m + 1, m);
    others << to_host(factor.r), (moments.intercept ? 0 : std::sqrt(weight)) * rounded(factor.mean).transpose();
  }
  for (Index j = 0; j < m && weight == 0; ++j) centre[j] = times_two_to(moments.centre(j), -moments.exponent(j));
  weight *= moments.frame.weight_scale;

  const Rotated rest = rotate(spectrum, others * std::sqrt(moments.frame.weight_scale));
  Matrix square(rest.u.rows() + rest.u.cols(), rest.u.cols());
  square << rest.u, Matrix::Zero(rest.u.cols(), rest.u.cols());
  const JacobiSvd svd(qr_triangle(lend(passes.backend(), square)), host);
  const Matrix v = to_host(svd.v);
  const Matrix target_products = (rest.u * v).transpose() * rest.y;
  Rotated own = rotate(spectrum, Matrix::NullaryExpr(count, m, [&](Index i, Index j) {
                         return rounded(DoubleDouble{sample(i, 1 + j)} - centre[j]);
                       }));
  own.u *= v;

  Matrix sums(moments.targets(), penalties.size());
  for (Index l = 0; l < sums.cols(); ++l) {
    const Eigen::ArrayXd variances = 1 / (svd.squares.array() + penalties[l]);
    Matrix root(own.u.cols() + count, count);
    root << variances.sqrt().matrix().asDiagonal() * own.u.transpose(),
        Matrix(weights.cwiseSqrt().cwiseInverse().asDiagonal());
    // K^-1 = whiten^T whiten.
    Matrix whiten = to_host(inverse_of_upper(qr_triangle(lend(host, root)))).transpose();
    if (moments.intercept) {
      // The intercept is one more unknown, known to the other rows with the precision `weight`.
      Matrix stacked = Matrix::Zero(count + 1, count);
      stacked.topRows(count) = whiten;
      Vector ones(count + 1);
      ones << whiten.rowwise().sum(), std::sqrt(weight);
      ones.normalize();
      whiten = stacked - ones * (ones.transpose() * stacked);
    }
    const Matrix errors = own.y - own.u * (target_products.array().colwise() * variances).matrix();
    const Matrix left_out =
        whiten.colwise().squaredNorm().cwiseInverse().asDiagonal() * (whiten.transpose() * (whiten * errors));
    sums.col(l) = left_out.cwiseAbs2().transpose() * weights;
  }
  return sums;
}

/// The path's models at these penalties, as coefficients of [1 X] as the frame shifts it.
DenseMatrix dense_models(const Spectrum& spectrum, std::span<const double> penalties) {
  const Moments& moments = spectrum.form.moments;
  const DenseMatrix all = spectrum.form.on_rows(spectrum.slopes(penalties), spectrum.form.basis.kept.columns());
  DenseMatrix models = all.share(all.columns(1, all.cols - 1));
  const Matrix offsets = moments.offset.tail(moments.targets()).replicate(std::ssize(penalties), 1);
  all.backend().run(unified::Accumulate{lend(all.backend(), offsets).transposed(), models.block(0, 0, 1, models.cols)});
  return models;
}

/// The weighted sums of squared errors, for each target and penalty, from one pass.
Matrix sums_by_pass(const Spectrum& spectrum, RowPasses& passes, const DenseMatrix& basis,
                    std::span<const double> penalties) {
  const Moments& moments = spectrum.form.moments;
  // The first column of the basis is the intercept's, which has no penalty.
  Matrix gains = Matrix::Ones(basis.cols, std::ssize(penalties));
  for (Index l = 0; l < gains.cols(); ++l)
    gains.col(l).tail(basis.cols - 1) = 1 / (spectrum.squares.array() + penalties[l]);
  LeftOutErrors found = passes.leave_one_out(
      {moments.frame, moments.targets(), basis, lend(passes.backend(), gains), dense_models(spectrum, penalties)});
  Matrix sums = Matrix::Map(found.sums.data(), moments.targets(), gains.cols());
  std::ranges::sort(found.pivotal);
  if (!found.pivotal.empty()) sums += pivotal_sums(spectrum, passes, found.pivotal, penalties);
  return sums;
}

/// Where least squares passes through every row, the directions span all that is not constant. Then both the residuals
/// and 1 - leverage are sums over the directions of what the penalty takes from each, and nothing cancels (Rifkin and
/// Lippert, 2007).
class Interpolation {
 public:
  /// Gives nothing unless that is so. Rows of very different weights are left to the other routes too, since a heavy
  /// row lies so near the mean that its distance from it has few digits.
  static std::optional<Interpolation> of(const Spectrum& spectrum, RowPasses& passes) {
    const Moments& moments = spectrum.form.moments;
    const Indices& kept = spectrum.form.basis.kept.columns();
    const Index count = std::ssize(kept) + (moments.intercept ? 1 : 0);
    // Copying the rows must cost no more than their Gram matrix, however many of them have no weight.
    if (kept.empty() || passes.rows().count() > 2 * (moments.features + 1) || passes.weight_totals().rows != count)
      return std::nullopt;
    Backend& backend = passes.backend();
    const DenseMatrix rows = passes.copy_rows(backend);
    const Vector all_weights = to_host(rows.share(rows.col(0))) * moments.frame.weight_scale;
    Indices counted = first_indices(rows.rows);
    std::erase_if(counted, [&](Index i) { return all_weights[i] == 0; });
    const Vector weights = all_weights(counted);
    if (weights.size() != count || weights.maxCoeff() > kMostImbalance * weights.minCoeff()) return std::nullopt;

    const DenseMatrix centred = backend.allocate(count, std::ssize(kept));
    const Vector scales = Vector::Map(&moments.frame.scale[1], moments.features)(kept);
    backend.run(unified::Gather{rows.columns(1, moments.features), centred, Selected(backend, counted),
                                Selected(backend, kept, scales)});
    const DenseMatrix ones = upload(backend, Matrix::Ones(count, 1));
    // The shifts and the offsets go one after the other, so that the centres keep their digits.
    for (const Vector& part :
         {Vector(Vector::Map(&moments.frame.shift[1], moments.features)(kept)), Vector(moments.offset(kept))})
      backend.gemm(-1, ones, lend(backend, part).transposed(), 1, centred);
    passes.count_reads(1);
    return Interpolation(spectrum, weights, product(centred, spectrum.directions));
  }

  /// As `sums_by_pass`. The penalty is a factor of both the residual and 1 - leverage, so it is left out of both.
  [[nodiscard]] Matrix sums(std::span<const double> penalties) const {
    const Index k = spectrum_.form.moments.targets();
    const Eigen::ArrayXd squares = spectrum_.squares;
    Matrix gains(squares.size(), penalties.size());
    for (Index l = 0; l < gains.cols(); ++l) gains.col(l) = 1 / (squares + penalties[l]);
    const Matrix gaps = product_on_host(squared_, gains);
    const Matrix residuals = to_host(product(scaled_, spectrum_.coefficients(penalties)));
    return Matrix::NullaryExpr(k, gains.cols(), [&](Index t, Index l) {
      return (residuals.col(l * k + t).array() / (weights_.array().sqrt() * gaps.col(l).array())).square().sum();
    });
  }

 private:
  Interpolation(const Spectrum& spectrum, Vector weights, const DenseMatrix& u)
      : spectrum_(spectrum),
        weights_(std::move(weights)),
        scaled_(scaled(u, {}, spectrum.squares.cwiseInverse())),
        squared_(scaled(u, {}, spectrum.squares.cwiseSqrt().cwiseInverse())) {
    u.backend().run(unified::Square{squared_, squared_});
  }

  const Spectrum& spectrum_;
  Vector weights_;
  DenseMatrix scaled_, squared_;  // Each row's u and u^2, over u . u.
};

}  // namespace

Matrix leave_one_out_scores(const Spectrum& spectrum, RowPasses& passes, std::span<const double> penalties) {
  const std::optional<Interpolation> interpolation = Interpolation::of(spectrum, passes);
  const DenseMatrix basis =
      interpolation ? DenseMatrix() : spectrum.form.on_rows(spectrum.directions, spectrum.form.basis.kept.columns());
  const Index k = spectrum.form.moments.targets();
  const Index batch = penalties_per_batch(kMostModels, k);
  Matrix scores(k, penalties.size());
  for (Index first = 0; first < scores.cols(); first += batch) {
    const std::span some = penalties.subspan(first, std::min(batch, scores.cols() - first));
    const Matrix sums = interpolation ? interpolation->sums(some) : sums_by_pass(spectrum, passes, basis, some);
    scores.middleCols(first, sums.cols()) = sums / spectrum.form.moments.weight;
  }
  return scores;
}

}  // namespace linreg
