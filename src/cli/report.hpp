#pragma once

#include "base/text.hpp"
#include "cli/fit_command.hpp"

namespace linreg::cli {

std::string to_json(const Outcome& outcome);
std::string to_text(const Outcome& outcome);

/// There may be millions of groups, so these print as they go.
void print_groups_as_json(const Design& design, const GroupFits& fits);
void print_groups_as_text(const Design& design, const GroupFits& fits, const std::string& column);
/// Likewise, with an entry for each row of the file. Beside CSV, the notes go to standard error.
void print_windows_as_json(const Design& design, const RollingFits& fits, const FitArguments& arguments);
void print_windows_as_csv(const Design& design, const RollingFits& fits);

inline constexpr const char* kStopNames[] = {"converged", "epoch_limit", "callback"};
inline constexpr const char* kGroupStatusNames[] = {"ok", "rank_deficient", "empty", "bad_data", "overflow"};

}  // namespace linreg::cli
