// From a table's columns to the matrices of a formula.
#pragma once

#include "cli/formula_layout.hpp"

namespace linreg::cli {

/// What to read for these terms. A column comes twice if it is both a number and a category. Those that only a dot
/// brings in may have `usual_levels`, and others `most_levels`.
std::vector<Request> requests_for(const Formula& formula, const std::vector<Term>& terms, const Names& names,
                                  Index usual_levels, Index most_levels);

/// Throws Failure if the formula does arithmetic on one of `columns` that holds text.
void check_quantities(const Formula& formula, const std::vector<Column>& columns);

/// Whether each term and each target is one column, as it stands.
bool is_plain(const Formula& formula);

/// Makes the variables of a design the inputs of its formula, and names its columns and its targets.
void apply_formula(const Formula& formula, Design& design);

/// The terms, the targets and any weights of the kept rows, in f64. `columns` are those of the design's inputs, and
/// then those of the targets and of the weights.
MatrixView gather_formula(const Table& table, const std::vector<Column>& columns, bool weighted,
                          const std::vector<bool>& kept, Design& design);

/// Writes the terms of rows. It holds scratch, so each thread needs its own.
class FormulaEncoder {
 public:
  /// The arguments must outlive the encoder. `columns` are the table's, one for each variable.
  FormulaEncoder(const Formula& formula, const std::vector<Variable>& variables, const std::vector<Column>& columns);

  [[nodiscard]] Index width() const { return layout_.width(); }
  /// Returns false if a value is missing. Throws Failure, with the line, if a term is not finite. The row's levels must
  /// be known.
  bool encode(const Table& table, Index row, double* terms);

 private:
  /// A column that a factor reads, and for a category the place of each of its levels among the variable's.
  struct Input {
    Index position;
    std::vector<Index> places;
  };

  void evaluate_factor(Index factor, const Table& table, Index row);

  const Formula& formula_;
  FormulaLayout layout_;
  std::vector<Input> inputs_;
  std::vector<Index> used_;  // The factors of the terms.
  // The row's value of each variable and of each factor. That of a category is the place of its level.
  std::vector<double> variables_, factors_;
  std::vector<double> arguments_, stack_;
};

}  // namespace linreg::cli
