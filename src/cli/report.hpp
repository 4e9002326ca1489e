#pragma once

#include "cli/fit_command.hpp"

namespace linreg::cli {

std::string to_json(const Outcome& outcome);
std::string to_text(const Outcome& outcome);

/// A sentence for each reason why a printed statistic is NA.
inline std::vector<std::string> explain_printed(Index reasons) {
  return explain(reasons & ~static_cast<Index>(Reason::no_intercept));  // The table then has no such row.
}

/// There may be millions of groups, so these print as they go.
void print_groups_as_json(const Design& design, const GroupFits& fits);
void print_groups_as_text(const Design& design, const GroupFits& fits, const std::string& column);

inline constexpr const char* kCovarianceNames[] = {"classical", "hc0", "hc1", "hc2", "hc3", "cluster"};
inline constexpr const char* kStopNames[] = {"converged", "epoch_limit", "callback"};
inline constexpr const char* kGroupStatusNames[] = {"ok", "rank_deficient", "empty", "bad_data", "overflow"};

}  // namespace linreg::cli
