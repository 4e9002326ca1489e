// The members of each public options struct: the one description behind the C interface, the Python bindings and the
// check that all ranks were given the same options.
//
// `option(name, member, c_members...)` gets the name, the C++ member, and the members of the C struct that stand for
// it.
#pragma once

#include <linreg/linreg.h>

#include <linreg/linreg.hpp>

namespace linreg {

/// In C, zero means the default. So an option that is true by default has its opposite there.
template <class Member>
struct Negated {
  Member member;
};

template <class F>
void describe_options(std::type_identity<Options> /*of*/, F&& option) {
  using C = linreg_options;
  option("ridge", &Options::ridge, &C::ridge);
  option("intercept", &Options::intercept, Negated<int64_t C::*>{&C::no_intercept});
  option("weights", &Options::weights, &C::weights);
  option("rank_tolerance", &Options::rank_tolerance, &C::rank_tolerance);
  option("device", &Options::device, &C::device);
  option("team", &Options::team, &C::team);
  option("mask", &Options::mask, &C::mask);
  option("tolerance", &Options::tolerance, &C::tolerance);
  option("absorb", &Options::absorb, &C::absorb, &C::absorb_count);
}

template <class F>
void describe_options(std::type_identity<DescentOptions> /*of*/, F&& option) {
  using C = linreg_descent_options;
  option("learning_rate", &DescentOptions::learning_rate, &C::learning_rate);
  option("epochs", &DescentOptions::epochs, &C::epochs);
  option("batch_size", &DescentOptions::batch_size, &C::batch_size);
  option("seed", &DescentOptions::seed, &C::seed);
  option("force_gradient_kernel", &DescentOptions::force_gradient_kernel, &C::force_gradient_kernel);
  option("on_epoch", &DescentOptions::on_epoch, &C::on_epoch, &C::context);
}

template <class F>
void describe_options(std::type_identity<SummaryOptions> /*of*/, F&& option) {
  using C = linreg_summary_options;
  option("covariance", &SummaryOptions::covariance, &C::covariance);
  option("clusters", &SummaryOptions::clusters, &C::clusters);
  option("confidence", &SummaryOptions::confidence, &C::confidence);
  option("second_clusters", &SummaryOptions::second_clusters, &C::second_clusters);
  option("lags", &SummaryOptions::lags, &C::lags);
  option("durbin_watson", &SummaryOptions::durbin_watson, &C::durbin_watson);
}

template <class F>
void describe_options(std::type_identity<RidgeOptions> /*of*/, F&& option) {
  using C = linreg_ridge_options;
  option("penalties", &RidgeOptions::penalties, &C::penalties, &C::penalty_count);
  option("validation", &RidgeOptions::validation, &C::validation);
  option("folds", &RidgeOptions::folds, &C::folds);
  option("fold_labels", &RidgeOptions::fold_labels, &C::fold_labels);
  option("per_target", &RidgeOptions::per_target, &C::per_target);
  option("standardize", &RidgeOptions::standardize, &C::standardize);
  option("keep_path", &RidgeOptions::keep_path, &C::keep_path);
}

template <class F>
void describe_options(std::type_identity<LassoOptions> /*of*/, F&& option) {
  using C = linreg_lasso_options;
  option("penalties", &LassoOptions::penalties, &C::penalties, &C::penalty_count);
  option("l1_ratios", &LassoOptions::l1_ratios, &C::l1_ratios, &C::l1_ratio_count);
  option("path_length", &LassoOptions::path_length, &C::path_length);
  option("path_ratio", &LassoOptions::path_ratio, &C::path_ratio);
  option("penalty_factors", &LassoOptions::penalty_factors, &C::penalty_factors, &C::penalty_factor_count);
  option("lower", &LassoOptions::lower, &C::lower, &C::lower_count);
  option("upper", &LassoOptions::upper, &C::upper, &C::upper_count);
  option("positive", &LassoOptions::positive, &C::positive);
  option("standardize", &LassoOptions::standardize, &C::standardize);
  option("folds", &LassoOptions::folds, &C::folds);
  option("fold_labels", &LassoOptions::fold_labels, &C::fold_labels);
  option("keep_path", &LassoOptions::keep_path, &C::keep_path);
}

template <class F>
void describe_options(std::type_identity<Constraints> /*of*/, F&& option) {
  using C = linreg_constraints;
  option("lower", &Constraints::lower, &C::lower, &C::lower_count);
  option("upper", &Constraints::upper, &C::upper, &C::upper_count);
  option("positive", &Constraints::positive, &C::positive);
  option("equalities", &Constraints::equalities, &C::equalities, &C::equalities_count);
  option("equality_values", &Constraints::equality_values, &C::equality_values, &C::equality_value_count);
  option("penalty_factors", &Constraints::penalty_factors, &C::penalty_factors, &C::penalty_factor_count);
  option("penalty_matrix", &Constraints::penalty_matrix, &C::penalty_matrix, &C::penalty_matrix_count);
  option("prior", &Constraints::prior, &C::prior, &C::prior_count);
}

template <class F>
void describe_options(std::type_identity<GroupOptions> /*of*/, F&& option) {
  using C = linreg_group_options;
  option("labels", &GroupOptions::labels, &C::labels);
  option("offsets", &GroupOptions::offsets, &C::offsets);
  option("statistics", &GroupOptions::statistics, &C::statistics);
  option("memory", &GroupOptions::memory, &C::memory);
}

template <class F>
void describe_options(std::type_identity<RollingOptions> /*of*/, F&& option) {
  using C = linreg_rolling_options;
  option("expanding", &RollingOptions::expanding, &C::expanding);
  option("step", &RollingOptions::step, &C::step);
  option("labels", &RollingOptions::labels, &C::labels);
  option("statistics", &RollingOptions::statistics, &C::statistics);
}

template <class F>
void describe_options(std::type_identity<TableOptions> /*of*/, F&& option) {
  using C = linreg_table_options;
  option("features", &TableOptions::features, &C::features, &C::feature_count);
  option("targets", &TableOptions::targets, &C::targets, &C::target_count);
}

/// Calls `visit(name, value)` on each member.
template <class T, class F>
void for_each_option(T& options, F visit) {
  describe_options(std::type_identity<std::remove_const_t<T>>(),
                   [&](const char* name, auto member, auto... /*c_members*/) { visit(name, options.*member); });
}

/// Whether an option of this type is each rank's own: its data, its hardware or its callback.
template <class T>
inline constexpr bool kIsLocalOption =
    std::is_same_v<T, std::optional<MatrixView>> || std::is_same_v<T, Labels> || std::is_same_v<T, Device> ||
    std::is_same_v<T, std::optional<Mask>> || std::is_same_v<T, Team*> || std::is_same_v<T, std::vector<Labels>> ||
    std::is_same_v<T, decltype(DescentOptions::on_epoch)>;

}  // namespace linreg
