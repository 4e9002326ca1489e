// The command's options for the lasso and for constraints, which name the terms of a design.
#pragma once

#include <linreg/linreg.hpp>

#include "cli/design.hpp"

namespace linreg::cli {

struct FitArguments;
struct Outcome;

struct PenaltyArguments {
  enum class Lasso { none, given, best, one_standard_error };

  Lasso kind = Lasso::none;
  LassoOptions lasso;
  bool positive = false;
  /// Each is a number for all terms, a list with one for each, or NAME=NUMBER for some.
  std::vector<std::string> lower, upper, factors, prior;
  std::vector<std::string> equalities;  ///< Each is NAMES=NUMBER for their sum, or FACTORS=NUMBER.
  std::optional<double> sum;
  std::string matrix;  ///< The path of a file.

  [[nodiscard]] bool chooses() const { return kind == Lasso::best || kind == Lasso::one_standard_error; }
  /// Whether any of these is given.
  [[nodiscard]] bool apply() const {
    return kind != Lasso::none || positive || sum || !matrix.empty() ||
           lower.size() + upper.size() + factors.size() + prior.size() + equalities.size() > 0;
  }
  /// From the value of --lasso.
  void set_lasso(const std::string& text);
};

/// What a lasso found. The model and the penalty in `result` are those that the user asked for.
struct Selection {
  LassoResult result;
  double best_penalty = 0;
  std::vector<double> l1_ratios{};
  Index first = 0, length = 0;  ///< The points of the chosen ratio, among the result's penalties.
};

/// Fits the outcome's design.
void fit_with_penalties(const FitArguments& arguments, const Options& options, Outcome& outcome);

/// For such a fit: a sentence, and lines on how it was made that end with that sentence.
std::string why_no_errors(const Outcome& outcome);
std::string describe_penalties(const Outcome& outcome);

}  // namespace linreg::cli
