// The ways in which a file says that it has no value.
#pragma once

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

/// The values that the user has declared missing. A number matches however it is written.
class MissingCodes {
 public:
  MissingCodes() = default;
  /// Each argument is a code, or several with commas between them unless it is one number with a `decimal` comma.
  MissingCodes(const std::vector<std::string>& arguments, char decimal);

  [[nodiscard]] const std::vector<std::string>& texts() const { return texts_; }
  [[nodiscard]] bool has_text(std::string_view cell) const { return std::ranges::count(texts_, cell) > 0; }
  /// Compares in the value's own type, since f32 rounds a code such as -99.9.
  template <class T>
  [[nodiscard]] bool has_number(T value) const {
    for (const double code : numbers_) {
      if (static_cast<T>(code) == value) return true;
    }
    return false;
  }

 private:
  std::vector<std::string> texts_;
  std::vector<double> numbers_;
};

}  // namespace linreg::cli
