#include <linreg/reasons.hpp>

#include <utility>

namespace linreg {
namespace {

constexpr std::pair<Reason, const char*> kSentences[] = {
    {Reason::no_intercept, "No intercept was fitted, so it has no standard error or test."},
    {Reason::penalised, "A penalised fit has no degrees of freedom, and so no standard errors, tests, AIC or BIC."},
    {Reason::no_residual_df,
     "There are no more rows than parameters, so nothing is left to measure the noise, the errors or the likelihood."},
    {Reason::dependent_columns,
     "Terms that are constant or depend on each other have no standard errors, tests or inflation factors."},
    {Reason::no_features, "The model has no term besides a constant, so there is no F test."},
    {Reason::constant_target, "A target does not vary, so it has no R²."},
    {Reason::exact_fit, "A target is fitted exactly, so an estimate of 0 has an error of 0, and no test."},
    {Reason::full_leverage,
     "A row has a leverage of 1, which leaves HC2 and HC3 without standard errors or tests: use HC1."},
    {Reason::one_cluster, "There is only one cluster, so there are no standard errors or tests."},
    {Reason::few_clusters, "There are no more clusters than terms to test, so there is no F test."},
    {Reason::singular_covariance,
     "The covariance of the coefficients is singular or indefinite, so there is no F test."},
    {Reason::decayed, "Rows that have decayed have no likelihood, AIC or BIC."},
    {Reason::faded_column,
     "A column varies only in rows that have decayed to nothing, so it has no standard error, and there is no F test."},
    {Reason::unrecorded_decay,
     "Some rows come from a checkpoint of version 1, which does not tell weights from decay. They count as weighted, "
     "so the standard errors are too small if it had decayed."},
    {Reason::negative_variance,
     "Two-way clusters give a term a negative variance, as they can when they are few, so it has no standard error."},
    {Reason::absorbed, "The absorbed categories span the constant, so the intercept has no standard error or test."},
};

}  // namespace

std::vector<std::string> explain(Index reasons) {
  std::vector<std::string> sentences;
  for (const auto& [reason, sentence] : kSentences) {
    if (has_reason(reasons, reason)) sentences.emplace_back(sentence);
  }
  return sentences;
}

}  // namespace linreg
