// LIBSVM text, in which a line has a target and then index:value for each feature that is not zero.
#pragma once

#include "cli/design.hpp"

namespace linreg::cli {

/// A file, and the bytes that have been taken from it to see what it is.
struct Input {
  File file;
  std::string head;
  bool is_libsvm;
};

/// It is LIBSVM text if the form says so, or if its first lines are and the form says nothing of a table.
Input recognise(File file, const Form& form);

/// A sparse X, whose column for the index j is named xj, and the target y. Indices count from 1, unless one is 0.
Design read_libsvm(Input input);
/// The same, with a column for each of a model's variables. Other indices are passed over, with a note.
Design read_libsvm(Input input, const std::vector<Variable>& variables);

/// Throws Failure if a column is given a role, since this format fixes them.
void check_no_roles(const Roles& roles);

}  // namespace linreg::cli
