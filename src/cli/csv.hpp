// The CSV that the command prints.
#pragma once

#include "base/text.hpp"

namespace linreg::cli {

/// The name follows a word, so that a spreadsheet never takes it for a formula.
inline std::string csv_heading(const char* kind, const std::string& name) {
  std::string text = kind + printable(name);
  if (text.find_first_of(",\";") == std::string::npos) return text;
  for (std::size_t at = 0; (at = text.find('"', at)) != std::string::npos; at += 2) text.insert(at, 1, '"');
  return '"' + text + '"';
}

}  // namespace linreg::cli
