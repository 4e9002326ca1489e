// A row's error when it is left out is its residual over 1 - leverage. For the few rows whose leverage is nearly 1,
// such as those of huge weight, that is 0 / 0, and another route is taken.
#include "cpu/factorizations.hpp"
#include "data/bins.hpp"
#include "models/ridge/search.hpp"

namespace linreg {
namespace {

/// Bounds the width of a panel.
constexpr Index kMostModels = 2048;

/// Rows in the spectrum's directions, with their targets.
struct Seen {
  Matrix u, y;
};

/// From rows of [X Y] in the caller's units.
Seen see(const Spectrum& spectrum, const Matrix& rows) {
  const Moments& moments = spectrum.form.moments;
  const Matrix scaled = rows * Vector::Map(&moments.frame.scale[1], rows.cols()).asDiagonal();
  const Matrix kept = scaled(Eigen::all, spectrum.form.basis.kept.columns());
  return {product(kept, spectrum.directions, spectrum.form.passes.threads()), scaled.rightCols(moments.targets())};
}

StreamingQr tally_without(RowPasses& passes, const Indices& rows) {
  std::vector<Range> between;
  Index next = 0;
  for (const Index row : rows) between.push_back({next, row - std::exchange(next, row + 1)});
  between.push_back({next, passes.rows().count() - next});
  return passes.tally_ranges(between, false).front();
}

// Given the fit to the other rows, the pivotal rows' errors e have a covariance K: their own noise plus that of the
// fit. Leaving out row i alone then gives the error (K^-1 e)_i / (K^-1)_ii, in which nothing cancels.
Matrix pivotal_sums(const Spectrum& spectrum, RowPasses& passes, const Indices& pivotal,
                    std::span<const double> penalties) {
  const Moments& moments = spectrum.form.moments;
  const Index count = std::ssize(pivotal);
  const Index m = passes.rows().columns() - 1;
  const std::vector<double> values = passes.sample(pivotal);
  const auto sample = Matrix::Map(values.data(), count, 1 + m);
  const Vector weights = sample.col(0) * moments.frame.weight_scale;

  // The other rows, as a factor about their mean; the mean then acts as one more row, of their whole weight.
  Matrix others(0, m);
  DoubleDoubles centre(m);
  double weight = 0;
  if (is_wide(passes.rows())) {
    Indices rest = first_indices(passes.rows().count());
    std::erase_if(rest, [&](Index row) { return std::ranges::binary_search(pivotal, row); });
    std::vector<double> held = rest.empty() ? std::vector<double>() : passes.sample(rest);
    const auto rows = Matrix::Map(held.data(), std::ssize(rest), 1 + m);
    weight = rows.col(0).sum();
    Vector mean = Vector::Zero(m);
    if (moments.intercept && weight > 0) mean = rows.rightCols(m).transpose() * rows.col(0) / weight;
    centre = to_double_doubles(mean);
    others = rows.col(0).cwiseSqrt().asDiagonal() * (rows.rightCols(m).rowwise() - mean.transpose());
  } else {
    const StreamingQr tally = tally_without(passes, pivotal);
    weight = rounded(tally.weight);
    if (moments.intercept) centre = tally.mean;
    others.resize(m + 1, m);
    others << tally.r(), (moments.intercept ? 0 : std::sqrt(weight)) * rounded(tally.mean).transpose();
  }
  for (Index j = 0; j < m && weight == 0; ++j) centre[j] = times_two_to(moments.centre(j), -moments.exponent(j));
  weight *= moments.frame.weight_scale;

  const Seen rest = see(spectrum, others * std::sqrt(moments.frame.weight_scale));
  Matrix square(rest.u.rows() + rest.u.cols(), rest.u.cols());
  square << rest.u, Matrix::Zero(rest.u.cols(), rest.u.cols());
  const Orthogonalised parts(qr_triangle(square, passes.threads()), passes.threads());
  const Matrix reach = (rest.u * parts.v).transpose() * rest.y;
  Seen own = see(spectrum, Matrix::NullaryExpr(count, m, [&](Index i, Index j) {
                   return rounded(DoubleDouble{sample(i, 1 + j)} - centre[j]);
                 }));
  own.u *= parts.v;

  Matrix sums(moments.targets(), penalties.size());
  for (Index l = 0; l < sums.cols(); ++l) {
    const Eigen::ArrayXd variances = 1 / (parts.squares.array() + penalties[l]);
    Matrix root(own.u.cols() + count, count);
    root << variances.sqrt().matrix().asDiagonal() * own.u.transpose(),
        Matrix(weights.cwiseSqrt().cwiseInverse().asDiagonal());
    // K^-1 = whiten^T whiten.
    Matrix whiten = inverse_of_upper(qr_triangle(root, passes.threads()), passes.threads()).transpose();
    if (moments.intercept) {
      // The intercept is one more unknown, known to the other rows with the precision `weight`.
      Matrix stacked = Matrix::Zero(count + 1, count);
      stacked.topRows(count) = whiten;
      Vector ones(count + 1);
      ones << whiten.rowwise().sum(), std::sqrt(weight);
      ones.normalize();
      whiten = stacked - ones * (ones.transpose() * stacked);
    }
    const Matrix errors = own.y - own.u * (reach.array().colwise() * variances).matrix();
    const Matrix left_out =
        whiten.colwise().squaredNorm().cwiseInverse().asDiagonal() * (whiten.transpose() * (whiten * errors));
    sums.col(l) = left_out.cwiseAbs2().transpose() * weights;
  }
  return sums;
}

}  // namespace

Matrix leave_one_out_scores(const Spectrum& spectrum, RowPasses& passes, const std::vector<double>& penalties) {
  const Moments& moments = spectrum.form.moments;
  const Indices& kept = spectrum.form.basis.kept.columns();
  const Index k = moments.targets();
  const Index batch = std::max(Index{1}, kMostModels / k);
  Matrix scores(k, penalties.size());
  for (Index first = 0; first < scores.cols(); first += batch) {
    const std::span some = std::span(penalties).subspan(first, std::min(batch, scores.cols() - first));
    Projection projection{moments.frame, Sink::left_out, k,
                          to_vector(spectrum.form.on_rows(spectrum.directions, kept))};
    for (const double penalty : some) {
      projection.gains.push_back(1);
      for (const double square : spectrum.squares) projection.gains.push_back(1 / (square + penalty));
      const Matrix slopes = spectrum.slopes(penalty);
      for (Index t = 0; t < k; ++t)
        Regression(moments, moments.features + t, kept, slopes.col(t)).append_dense(moments, projection.coefficients);
    }
    Projected found = passes.project(projection);
    auto sums = Matrix::Map(found.sums.data(), k, std::ssize(some));
    std::ranges::sort(found.pivotal);
    if (!found.pivotal.empty()) sums += pivotal_sums(spectrum, passes, found.pivotal, some);
    for (Index i = 0; i < sums.size(); ++i) scores(i % k, first + i / k) = spectrum.to_mean(sums(i % k, i / k), i % k);
  }
  return scores;
}

}  // namespace linreg
