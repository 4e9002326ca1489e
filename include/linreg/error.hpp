#pragma once

#include <linreg/export.h>

#include <stdexcept>
#include <string>

namespace linreg {

enum class ErrorCode {
  invalid_argument = 1,  ///< A shape, pointer or option that makes no sense.
  invalid_data,          ///< NaN, infinity, a negative weight, or no positive weight.
  overflow,              ///< The input is finite, but the answer does not fit its type.
  out_of_memory,         ///< On the host or the device.
  device_unavailable,    ///< The GPU that was asked for cannot be used.
  device_failure,        ///< A CUDA call failed.
  diverged,              ///< The learning rate is too large.
  not_converged,         ///< An iteration that was to run until convergence did not get there.
  team_failure,          ///< Ranks could not exchange a message.
};

/// The one exception that the library throws. `what()` names the cause; it counts rows and columns from zero.
class LINREG_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace linreg
