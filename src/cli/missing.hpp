// The ways in which a file says that it has no value.
#pragma once

#include <linreg/element.hpp>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace linreg::cli {

/// In a column of numbers, all but `none` mark a missing value. In a column of text, some can be levels.
enum class Gap {
  none,
  certain,    ///< Empty, or NA, NaN, null, ? and the like without quotes.
  dots,       ///< As Stata, SAS and FRED write. A level only of a model that already has it.
  asterisks,  ///< As Fortran writes. A level if the column has nothing else, as with ratings.
  word,       ///< "NA" in quotes, Na (sodium), or Stata's .a to .z. A level among other text.
};

Gap gap_in(std::string_view cell, bool quoted);

/// The nearest number with as many digits as a floating type has. Integer types round nothing.
double rounded_to(ElementType type, double value);

/// The values that the user has declared missing. A number matches however it is written.
class MissingCodes {
 public:
  MissingCodes() = default;
  /// Each argument is a code, or several with commas between them unless it is one number with a `decimal` comma.
  MissingCodes(const std::vector<std::string>& arguments, char decimal);

  [[nodiscard]] const std::vector<std::string>& texts() const { return texts_; }
  [[nodiscard]] bool has_text(std::string_view cell) const { return std::ranges::count(texts_, cell) > 0; }
  /// Compares in the type that held the value, since f32 rounds a code such as -99.9.
  [[nodiscard]] bool has_number(double value, ElementType type = ElementType::f64) const {
    return std::ranges::any_of(
        numbers_, [&](double code) { return (type == ElementType::f64 ? code : rounded_to(type, code)) == value; });
  }

 private:
  std::vector<std::string> texts_;
  std::vector<double> numbers_;
};

}  // namespace linreg::cli
