#pragma once

#include <linreg/groups.hpp>

#include "data/labelled_rows.hpp"

namespace linreg {

/// A fit for each run of `labelled`, whose list of labels moves to the result.
GroupFits fit_groups(LocalPasses& local, LabelledRows& labelled, const GroupOptions& wanted, const Options& options);

}  // namespace linreg
