// How a failure in the C API reaches all ranks of a team.
#include <cstddef>

#include "api/c_api.hpp"

namespace linreg {

linreg_team* team_in(const linreg_options* options) {
  constexpr std::size_t kSizeWithTeam = offsetof(linreg_options, team) + sizeof(void*);
  const bool has_team = options != nullptr && options->size >= kSizeWithTeam && options->size <= kLargestOptions;
  return has_team ? options->team : nullptr;
}

linreg_status call_collective_from_c(linreg_team* team, const std::function<void()>& call) noexcept {
  if (team == nullptr || team->value->size() == 1) return call_from_c(call);
  const Index before = team->value->messages();
  const linreg_status status = call_from_c(call);
  // Once the first exchange has begun, failures travel by themselves.
  return status != LINREG_OK && team->value->messages() == before ? linreg_team_agree(team, status) : status;
}

}  // namespace linreg

linreg_status linreg_team_agree(linreg_team* team, linreg_status status) {
  if (team == nullptr) return status;
  return linreg::call_from_c([&] {
    linreg::together(*team->value, [&] {
      if (status != LINREG_OK) throw linreg::Error(static_cast<linreg::ErrorCode>(status), linreg_last_error());
    });
  });
}
