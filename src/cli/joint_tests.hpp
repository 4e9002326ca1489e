// The joint tests that the user asked for, and those of each category as a whole.
#pragma once

#include <linreg/joint_test.hpp>

#include "cli/design.hpp"

namespace linreg::cli {

struct NamedTest {
  std::string name;
  std::vector<JointTest> results;  ///< For each target.
};

std::vector<NamedTest> test_restrictions(const std::vector<std::string>& texts, const Design& design,
                                         const Summary& summary);
/// Of all a category's terms being zero.
std::vector<NamedTest> test_categories(const Design& design, const Summary& summary);

/// A table whose first column has the `title`, after a blank line; or nothing if there are no tests.
std::string tests_as_text(const std::string& title, const std::vector<NamedTest>& tests,
                          const std::vector<std::string>& targets);

}  // namespace linreg::cli
