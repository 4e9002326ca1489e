// What the C API shares with the MPI library.
#pragma once

#include <linreg/linreg.h>

#include <linreg/linreg.hpp>

#include <functional>
#include <memory>

struct linreg_team {  // NOLINT(readability-identifier-naming)
  std::unique_ptr<linreg::Team> value;
};

namespace linreg {

/// Turns any exception into a status, and keeps its message.
LINREG_API linreg_status call_from_c(const std::function<void()>& call) noexcept;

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
