// linreg finds NaN and overflow by letting them happen, and its compensated sums need rounding to nearest. So it
// runs in the default floating-point environment, whatever traps and modes the caller has set.
#pragma once

#include <cfenv>

namespace linreg {

/// Sets this thread's environment for as long as it lives, and then restores it, flags included.
class FloatEnvironment {
 public:
  FloatEnvironment() : FloatEnvironment(FE_DFL_ENV, &before_) {}
  /// For the caller's callbacks, and for starting threads, which inherit it and which the caller will use too.
  [[nodiscard]] static FloatEnvironment of_caller() { return {callers, nullptr}; }

  ~FloatEnvironment() {
    if (changed_) std::fesetenv(&before_);
    callers = outer_;
  }
  FloatEnvironment(const FloatEnvironment&) = delete;
  FloatEnvironment& operator=(const FloatEnvironment&) = delete;

 private:
  FloatEnvironment(const std::fenv_t* wanted, std::fenv_t* as_callers)
      : outer_(callers), changed_(wanted != nullptr && (as_callers == nullptr || callers == nullptr)) {
    if (!changed_) return;
    std::fegetenv(&before_);
    std::fesetenv(wanted);
    callers = as_callers;
  }

  /// Null while the caller's own environment is in force.
  static inline thread_local std::fenv_t* callers = nullptr;
  std::fenv_t before_;
  std::fenv_t* outer_;
  bool changed_;
};

}  // namespace linreg
