#pragma once

#include <linreg/summary.hpp>

#include <optional>
#include <string>
#include <vector>

namespace linreg {

struct TableOptions {
  std::vector<std::string> features{};  ///< A name in UTF-8 for each column of X. Empty: x0, x1, ...
  std::vector<std::string> targets{};   ///< Likewise for y. Empty: y, or y0, y1, ...
  /// Whole lines, in place of the one that counts the rows and of the one that says that the fit was penalised.
  std::optional<std::string> data_note{}, fit_note{};
};

/// The regression table of each target, as lines of UTF-8, followed by the dependencies among the columns and the
/// reason for each NA. It is for people to read, and its form may change. Throws Error for the wrong number of names.
[[nodiscard]] LINREG_API std::string table(const Summary& summary, const TableOptions& options = {});

}  // namespace linreg
