// The members of each public result, by name: the one list behind messages between ranks and the C API.
#pragma once

#include <linreg/linreg.hpp>

namespace linreg {

template <class F>
void describe(Model& model, F&& field) {
  field("coefficients", model.coefficients);
  field("intercepts", model.intercepts);
}

template <class F>
void describe(Effects& effects, F&& field) {
  field("levels", effects.levels);
  field("values", effects.values);
}

template <class F>
void describe(Dependency& dependency, F&& field) {
  field("columns", dependency.columns);
  field("exact", dependency.exact);
}

template <class F>
void describe(Result& result, F&& field) {
  describe(static_cast<Model&>(result), field);
  field("rank", result.rank);
  field("condition", result.condition);
  field("dependencies", result.dependencies);
  field("effects", result.effects);  // Only the model of a Result can have any.
  field("passes", result.passes);
  field("device", result.device);
  field("estimated_error", result.estimated_error);
}

template <class F>
void describe(Gradient& gradient, F&& field) {
  field("coefficients", gradient.coefficients);
  field("intercepts", gradient.intercepts);
  field("mean_squared_errors", gradient.mean_squared_errors);
  field("loss", gradient.loss);
  field("device", gradient.device);
}

template <class F>
void describe(DescentResult& result, F&& field) {
  describe(static_cast<Model&>(result), field);
  field("losses", result.losses);
  field("stop_reason", result.stop_reason);
  field("rank", result.rank);
  field("passes", result.passes);
  field("device", result.device);
}

template <class F>
void describe(Uncertainty& uncertainty, F&& field) {
  field("centre", uncertainty.centre);
  field("basis", uncertainty.basis);
  field("units", uncertainty.units);
  field("middles", uncertainty.middles);
  field("outside", uncertainty.outside);
}

template <class F>
void describe(Summary& summary, F&& field) {
  describe(static_cast<Result&>(summary), field);
  field("rows", summary.rows);
  field("df_residual", summary.df_residual);
  field("covariance", summary.covariance);
  field("residual_squares", summary.residual_squares);
  field("noise_variance", summary.noise_variance);
  field("residual_std", summary.residual_std);
  field("log_likelihood", summary.log_likelihood);
  field("aic", summary.aic);
  field("bic", summary.bic);
  field("r_squared", summary.r_squared);
  field("adjusted_r_squared", summary.adjusted_r_squared);
  field("f_statistic", summary.f_statistic);
  field("f_p_value", summary.f_p_value);
  field("std_errors", summary.std_errors);
  field("t_values", summary.t_values);
  field("p_values", summary.p_values);
  field("lower", summary.lower);
  field("upper", summary.upper);
  field("variance_inflation", summary.variance_inflation);
  field("uncertainty", summary.uncertainty);
  field("df_test", summary.df_test);
  field("mean_weight", summary.mean_weight);
  field("has_constant", summary.has_constant);
  field("rows_of_weight_zero", summary.rows_of_weight_zero);
  field("reasons", summary.reasons);
  field("confidence", summary.confidence);
  field("lags", summary.lags);
  field("cluster_counts", summary.cluster_counts);
  field("durbin_watson", summary.durbin_watson);
  field("within_r_squared", summary.within_r_squared);
  field("singletons", summary.singletons);
}

template <class F>
void describe(RidgeResult& result, F&& field) {
  describe(static_cast<Result&>(result), field);
  field("penalties", result.penalties);
  field("scores", result.scores);
  field("chosen", result.chosen);
  field("at_edge", result.at_edge);
  field("fold_scores", result.fold_scores);
  field("fold_variances", result.fold_variances);
  field("path", result.path);
}

template <class F>
void describe(LassoResult& result, F&& field) {
  describe(static_cast<Model&>(result), field);
  field("penalty", result.penalty);
  field("l1_ratio", result.l1_ratio);
  field("duality_gaps", result.duality_gaps);
  field("penalties", result.penalties);
  field("path", result.path);
  field("path_gaps", result.path_gaps);
  field("fold_scores", result.fold_scores);
  field("scores", result.scores);
  field("score_errors", result.score_errors);
  field("penalty_1se", result.penalty_1se);
  field("model_1se", result.model_1se);
  field("at_edge", result.at_edge);
  field("steps", result.steps);
  field("passes", result.passes);
  field("device", result.device);
}

template <class F>
void describe(ConstrainedResult& result, F&& field) {
  describe(static_cast<Model&>(result), field);
  field("steps", result.steps);
  field("passes", result.passes);
  field("device", result.device);
}

template <class F>
void describe(GroupFits& fits, F&& field) {
  field("coefficients", fits.coefficients);
  field("intercepts", fits.intercepts);
  field("ranks", fits.ranks);
  field("rows", fits.rows);
  field("statuses", fits.statuses);
  field("std_errors", fits.std_errors);
  field("intercept_std_errors", fits.intercept_std_errors);
  field("r_squared", fits.r_squared);
  field("reasons", fits.reasons);
}

}  // namespace linreg
