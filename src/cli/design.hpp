// From a table's columns to the matrices of a regression.
#pragma once

#include "cli/absorb.hpp"
#include "cli/formula.hpp"
#include "cli/table.hpp"

namespace linreg::cli {

/// The columns that the user named.
struct Roles {
  std::vector<std::string> targets{}, features{}, categorical{};
  std::string weights{};
  std::string labels{};               ///< A column that sorts the rows into groups, clusters or folds.
  bool no_features = false;           ///< Whether the model is an intercept alone.
  std::string second_labels{};        ///< Beside `labels`, for two-way clusters.
  std::vector<std::string> absorb{};  ///< Columns of categories whose effects are fitted and not listed.
  std::string formula{};              ///< In place of the targets, the features and the categorical ones.
};

/// A column of the file as a model uses it.
struct Variable {
  std::string column;
  /// None for a number. For a category, all levels in order: each but the first has a term of 0 or 1.
  std::vector<std::string> levels{};
};

/// "column" or "column=level", for each column of X.
std::vector<std::string> term_names(const std::vector<Variable>& variables);

/// The columns of X that make up a term of a formula.
struct TermColumns {
  std::string name;
  Index first, count;
  bool has_category;
};

struct FormulaModel {
  Formula formula;
  std::vector<Variable> inputs;  ///< What its right side reads.
  std::vector<TermColumns> terms{};
};

/// What a saved model remembers of the file that it was fitted to, so that new rows are read alike.
struct TrainingFile {
  std::vector<std::string> columns{};  ///< All of them, used or not.
  std::vector<std::string> missing{};  ///< The codes for a missing value.
};

struct Design {
  std::vector<Variable> variables{};
  std::vector<std::string> targets{};
  MatrixView x{}, y{};
  std::optional<MatrixView> weights{};
  /// For each row, an index of `label_names`, which are sorted.
  std::vector<Index> labels{};
  std::vector<std::string> label_names{};
  Index rows_left_out = 0;
  /// Columns that could not be used, and why.
  std::vector<std::pair<std::string, std::string>> columns_left_out;
  std::shared_ptr<const void> storage;
  /// Sentences on what was not read as it stands, or looks like a mistake.
  std::vector<std::string> notes{};
  TrainingFile file{};
  Index rows_of_weight_zero = 0;  ///< Among those of `x`.
  std::vector<Index> second_labels{};
  std::vector<bool> kept{};  ///< For each row of the file, whether it is one of `x`.
  std::vector<Absorbed> absorbed{};
  /// With a formula, each of `variables` is one column of X, and only names it.
  std::optional<FormulaModel> formula{};

  [[nodiscard]] Index rows_used() const { return x.rows - rows_of_weight_zero; }
};

/// The columns of a file that have a role.
class Dataset {
 public:
  Dataset(Source& source, const Roles& roles);

  /// The complete rows. Where the table does not know whether it has gaps, they are looked for only on request.
  [[nodiscard]] Design design(bool look_for_gaps) const;
  [[nodiscard]] bool may_hide_gaps() const { return !table_.has_gaps; }

 private:
  void sort_columns(const std::vector<Request>& requests, std::size_t features, const Roles& roles);
  void settle_formula(const Names& names);

  Table table_;
  std::optional<Formula> formula_;
  std::vector<std::string> names_;
  std::vector<Column> features_, outcomes_;  // Outcomes are the targets, and then the weights.
  std::optional<Column> labels_, second_labels_;
  std::vector<Column> absorbed_;
  Index targets_ = 0;  // Columns, of which a formula may make fewer or more targets.
  std::vector<std::pair<std::string, std::string>> left_out_;
};

/// Writes the terms of rows, for the variables of a model. `columns` are the table's, one for each variable.
class Encoder {
 public:
  Encoder(const std::vector<Variable>& variables, const std::vector<Column>& columns);

  [[nodiscard]] Index width() const { return width_; }
  /// Throws Failure for the first level that its variable lacks, outside the rows of totals.
  void check_levels(const Table& table) const;
  /// Returns false if a value is missing. The row's levels must be known.
  bool encode(const MatrixView& values, Index row, double* terms) const;

 private:
  struct Entry {
    const Column* column;
    Index first, count;
    std::vector<Index> places;  // For each of the column's levels, its place among the variable's, or -1.
  };
  std::vector<Entry> entries_;
  Index width_ = 0;
};

}  // namespace linreg::cli
