// What the C API shares with the MPI library.
#pragma once

#include <linreg/linreg.h>

#include <linreg/linreg.hpp>

#include <functional>
#include <memory>

namespace linreg {

/// A team that counts its messages, which tells whether a call failed before the other ranks could hear of it.
class CountingTeam final : public Team {
 public:
  explicit CountingTeam(std::unique_ptr<Team> team) : team_(std::move(team)) {}

  [[nodiscard]] Index messages() const { return messages_; }
  [[nodiscard]] int rank() const override { return team_->rank(); }
  [[nodiscard]] int size() const override { return team_->size(); }
  void send(int to, std::span<const std::byte> message) override {
    ++messages_;
    team_->send(to, message);
  }
  std::vector<std::byte> receive(int from) override {
    ++messages_;
    return team_->receive(from);
  }

 private:
  std::unique_ptr<Team> team_;
  Index messages_ = 0;
};

}  // namespace linreg

struct linreg_team {  // NOLINT(readability-identifier-naming)
  std::unique_ptr<linreg::CountingTeam> value;
};

namespace linreg {

/// An options struct whose `size` is over this has not had it set.
inline constexpr std::size_t kLargestOptions = 4096;

/// Turns any exception into a status, and keeps its message.
LINREG_API linreg_status call_from_c(const std::function<void()>& call) noexcept;

/// The same for a call that is collective if there is a team. A failure before its first exchange reaches all ranks.
linreg_status call_collective_from_c(linreg_team* team, const std::function<void()>& call) noexcept;
/// The team, however wrong the other options are.
linreg_team* team_in(const linreg_options* options);

template <class T>
T& required(T* pointer) {
  if (pointer == nullptr) throw Error(ErrorCode::invalid_argument, "a pointer that is needed is null");
  return *pointer;
}

/// Gives the caller a handle on what `make` returns.
template <class Handle, class F>
void hand_over(Handle** out, F make) {
  Handle*& place = required(out);
  place = new Handle{make()};
}

}  // namespace linreg
