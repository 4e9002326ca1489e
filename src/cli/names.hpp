#pragma once

#include <linreg/matrix_view.hpp>

#include <string>
#include <unordered_map>
#include <vector>

namespace linreg::cli {

/// Finds columns by name: exactly, or else ignoring case and Unicode normal form.
class Names {
 public:
  explicit Names(const std::vector<std::string>& names);

  /// Throws Failure, with the nearest names, unless exactly one column matches.
  [[nodiscard]] Index find(const std::string& name) const;
  /// Each argument is a name, or else several with commas between them.
  [[nodiscard]] std::vector<Index> find_all(const std::vector<std::string>& arguments) const;
  /// As `find`, but it gives the name as the file spells it.
  [[nodiscard]] const std::string& spelling(const std::string& name) const { return names_[find(name)]; }
  /// The few that are most like `name`, for a message.
  [[nodiscard]] std::string nearest(const std::string& name) const;

 private:
  const std::vector<std::string>& names_;
  std::unordered_map<std::string, std::vector<Index>> by_folded_;
};

}  // namespace linreg::cli
