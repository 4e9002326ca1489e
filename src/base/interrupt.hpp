// Lets a host language stop a long call, as Python does on Ctrl-C.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>
#include <utility>

namespace linreg {

/// While one lives, linreg's long loops call `check` now and then, on the thread that made it. What `check` throws ends
/// the call on all of its threads, and reaches the caller.
class InterruptScope {
 public:
  explicit InterruptScope(void (*check)()) : check_(check) {}

  /// Extends a scope, which may be null, to a worker thread.
  class Shared {
   public:
    explicit Shared(InterruptScope* scope) : outer_(std::exchange(active, scope)) {}
    ~Shared() { active = outer_; }
    Shared(const Shared&) = delete;
    Shared& operator=(const Shared&) = delete;

   private:
    InterruptScope* outer_;
  };

  [[nodiscard]] static InterruptScope* current() { return active; }

  void poll() {
    if (stopped_.load(std::memory_order_acquire)) std::rethrow_exception(reason_);
    if (std::this_thread::get_id() != owner_) return;
    const Clock::time_point now = Clock::now();
    if (now < next_check_) return;
    // The first poll only starts the clock, so that a short call never checks.
    if (std::exchange(next_check_, now + kInterval) == Clock::time_point()) return;
    try {
      check_();
    } catch (...) {
      reason_ = std::current_exception();
      stopped_.store(true, std::memory_order_release);
      throw;
    }
  }

 private:
  using Clock = std::chrono::steady_clock;
  /// A check may have to wait milliseconds for the host language's lock. This is rare enough for that not to matter.
  static constexpr std::chrono::milliseconds kInterval{100};
  static inline thread_local InterruptScope* active = nullptr;

  void (*check_)();
  std::thread::id owner_ = std::this_thread::get_id();
  Clock::time_point next_check_;
  std::atomic<bool> stopped_ = false;
  std::exception_ptr reason_;
  Shared installed_{this};
};

/// Call it wherever a loop can run for more than a fraction of a second. It may throw anything.
inline void poll_interrupt() {
  if (InterruptScope* const scope = InterruptScope::current()) scope->poll();
}

}  // namespace linreg
