#include "models/inference/wide_summary.hpp"

#include "backend/small_fit.hpp"
#include "base/huge_pages.hpp"
#include "models/inference/breach.hpp"
#include "solve/row_space.hpp"

namespace linreg {
namespace {

/// So many rows show the coarsest rounding among so many columns.
constexpr Index kRowsForRounding = 15;

/// Restates a basis for the rotated columns, whose mean was `rotated_mean`, as one for those of X about their mean.
void turn_basis_back(const RowSpace& space, const Vector& rotated_mean, Uncertainty& uncertainty) {
  const Index r = rotated_mean.size();
  const Index d = std::ssize(uncertainty.outside) - 1;
  const Matrix small = Matrix::Map(uncertainty.basis.data(), 1 + r, std::ssize(uncertainty.basis) / (1 + r));
  const DenseMatrix turned = fetch(space.turn_back(small.bottomRows(r)));
  const Vector at_mean =
      small.row(0) + (rotated_mean - Vector::Map(uncertainty.centre.data(), r)).transpose() * small.bottomRows(r);
  uncertainty.basis.clear();
  uncertainty.basis.reserve((1 + d) * small.cols());
  for (Index j = 0; j < small.cols(); ++j) {
    uncertainty.basis.push_back(at_mean[j]);
    uncertainty.basis.insert(uncertainty.basis.end(), &turned(0, j), &turned(0, j) + d);
  }
  uncertainty.centre = to_vector(space.sizes().means.head(d));
}

/// A fit that passes through every row has the same statistics for any target that varies.
void repeat_exact_fit(Summary& summary, Index targets) {
  summary.residual_squares = {0};
  summary.r_squared = {1};
  for (std::vector<double>* values :
       {&summary.residual_squares, &summary.noise_variance, &summary.residual_std, &summary.log_likelihood,
        &summary.aic, &summary.bic, &summary.r_squared, &summary.adjusted_r_squared, &summary.f_statistic,
        &summary.f_p_value, &summary.uncertainty.units})
    *values = std::vector(targets, values->front());
  for (Model* model : estimate_models(summary)) model->intercepts.assign(targets, kUnknown);
}

}  // namespace

std::optional<Summary> summarize_wide(RowPasses& passes, const Options& options, const SummaryOptions& wanted) {
  // The other kinds need the rows' labels or their places.
  if (wanted.covariance >= Covariance::cluster) return std::nullopt;
  const std::optional<RowSpace> space = RowSpace::of_any_rank(passes, options);
  if (!space) return std::nullopt;
  const Index d = passes.rows().x.cols;
  const Index k = passes.rows().y.cols;
  std::optional<Result> fit = space->solve(std::vector(k, options.ridge));
  if (!fit) return std::nullopt;

  const ColumnSizes sizes = space->sizes()(Eigen::seqN(0, d));
  const Eigen::ArrayXd spread = sizes.norms / std::sqrt(space->weights().weights.sum());
  const std::vector<ColumnDigits> digits = passes.digits(kRowsForRounding);
  const double coarsest = std::ranges::max(std::span(digits).first(d), {}, &ColumnDigits::rounding).rounding();
  const Eigen::ArrayXd rounding = 8 * kSuspectRoundings * std::max(coarsest, kRoundoff) * sizes.typical;
  // The intercept is known only if zero lies among the combinations of the rows, as it does where they were centred.
  Vector missed = sizes.means;
  Vector mean = space->take_coordinates(missed);
  const bool knows_intercept = (missed.array().abs() <= rounding + kLeastConstantShare * spread).all();
  if (!knows_intercept) mean.setZero();

  Backend& backend = passes.backend();
  const DenseMatrix table = space->rotated();
  const Index r = mean.size();
  backend.gemm(1, upload(backend, Matrix::Ones(table.rows, 1)), lend(backend, mean).transposed(), 1,
               table.columns(1, r));
  const MatrixView all = table.view(table.memory());
  const bool are_alike = k > 1 && options.intercept && options.ridge == 0 && r + 1 == table.rows &&
                         wanted.covariance == Covariance::classical && !wanted.durbin_watson &&
                         space->sizes().norms.tail(k).minCoeff() > 0;
  LocalPasses local(passes.local(),
                    {all.slice_cols(1, r), all.slice_cols(1 + r, are_alike ? 1 : k), all.slice_cols(0, 1)});
  RowPasses rotated(local);
  Summary summary = summarize(rotated, {.rows = &rotated, .given_rows = passes.rows().count()}, options, wanted);
  if (summary.rank < r) return std::nullopt;
  if (are_alike) repeat_exact_fit(summary, k);

  static_cast<Result&>(summary) = std::move(*fit);
  for (Model* model : estimate_models(summary)) {
    model->coefficients = room_for(d * k);
    model->coefficients.assign(d * k, kUnknown);
    if (!knows_intercept) model->intercepts.assign(k, kUnknown);
  }
  summary.variance_inflation.assign(d, kUnknown);
  summary.reasons |= static_cast<Index>(Reason::dependent_columns);
  if (!knows_intercept) summary.reasons &= ~static_cast<Index>(Reason::exact_fit);

  // One combination of all relations, with weights that no simple pattern in a row can cancel.
  Vector outside = (1.5 + Eigen::ArrayXd::LinSpaced(d, 1, static_cast<double>(d)).sin()) /
                   (rounding + kLeastBreachShare * spread + kLeastBreach) / (2.5 * std::sqrt(d));
  std::ignore = space->take_coordinates(outside);
  summary.uncertainty.outside.assign(1, 0.0);
  summary.uncertainty.outside.insert(summary.uncertainty.outside.end(), outside.begin(), outside.end());
  turn_basis_back(*space, mean, summary.uncertainty);
  return summary;
}

}  // namespace linreg
