// Model formulas, in the notation of Wilkinson and Rogers (1973) as the Python package formulaic reads it.
#pragma once

#include <set>

#include "cli/names.hpp"

namespace linreg::cli {

/// One instruction of an expression in postfix order.
struct Step {
  enum class Kind { number, column, call, add, subtract, multiply, divide, power };
  Kind kind;
  double number = 0;
  Index column = 0;  ///< Among those of its factor.
  double (*function)(double) = nullptr;
};

struct Factor {
  enum class Kind {
    column,    ///< A name alone, which is a category if the column holds text.
    category,  ///< C(name).
    quantity,  ///< An expression of numbers.
  };
  Kind kind;
  std::string name;
  std::vector<std::string> columns{};
  std::vector<Step> steps{};
};

/// A product of distinct factors, as indices of `Formula::factors`.
using Term = std::vector<Index>;

struct Formula {
  std::string text;
  std::vector<std::string> dot;   ///< The columns that `.` stands for. None if the text has no dot.
  std::vector<Factor> factors{};  ///< Also those that the text takes away again.
  std::vector<Term> targets{};    ///< Each has one factor.
  std::vector<Term> terms{};      ///< Main effects first, then pairs, and so on.
  bool intercept = true;
  std::vector<std::string> absorbed{};  ///< The columns after `|`.
  std::set<std::string> named{};        ///< The columns that the text spells out.
};

/// Throws Failure, which points at the place. With `names`, each column must be among them, and takes their spelling.
/// A dot stands for those of `available` that are not on the left side.
Formula parse_formula(std::string_view text, const Names* names = nullptr,
                      const std::vector<std::string>& available = {});

/// Each factor of the terms once, in the order in which they first occur.
std::vector<Index> factors_of(const std::vector<Term>& terms);

}  // namespace linreg::cli
