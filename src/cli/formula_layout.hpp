// The columns of X that a formula's terms become, once the levels of its categories are known.
#pragma once

#include "cli/design.hpp"

namespace linreg::cli {

/// Codes categories as formulaic and Patsy do: a category loses its first level only where the earlier terms already
/// span what that level would add.
class FormulaLayout {
 public:
  /// A factor of a block. A number has one column.
  struct Part {
    Index factor;
    Index columns = 1;
    bool is_category = false;
    bool lacks_first_level = false;
  };
  /// The products of the columns of its parts, in which the first part varies fastest.
  struct Block {
    std::vector<Part> parts;
    Index first;
  };

  /// The arguments must outlive the layout. Throws Failure if a variable is absent, or there are too many columns.
  FormulaLayout(const Formula& formula, const std::vector<Variable>& variables);

  [[nodiscard]] Index width() const { return width_; }
  [[nodiscard]] std::string name_of(Index column) const;
  /// In the order of the formula's.
  [[nodiscard]] const std::vector<TermColumns>& terms() const { return terms_; }
  [[nodiscard]] const std::vector<Block>& blocks() const { return blocks_; }
  /// For each column of a factor, its place among the variables. None for a factor that no term uses.
  [[nodiscard]] const std::vector<Index>& variables_of(Index factor) const { return variables_of_[factor]; }

 private:
  void find_variables();
  void add_term(const Term& term, std::set<Term>& spanned);
  void add_block(std::vector<Part> parts);
  [[nodiscard]] const std::vector<std::string>& levels_of(Index factor) const;

  const Formula& formula_;
  const std::vector<Variable>& variables_;
  std::vector<std::vector<Index>> variables_of_;
  std::vector<TermColumns> terms_;
  std::vector<Block> blocks_;
  Index width_ = 0;
};

}  // namespace linreg::cli
