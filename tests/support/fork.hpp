#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

namespace linreg::test {

/// Whether `check` returns true, and does not hang, in the child of a thread that has run OpenMP code of its own.
template <class F>
bool holds_in_forked_child(F check) {
  constexpr unsigned kSecondsToHang = 60;
  int status = -1;
  std::thread([&] {
    std::atomic<int> threads = 0;
#pragma omp parallel num_threads(3)
    ++threads;
    const pid_t child = fork();
    if (child == 0) {
      alarm(kSecondsToHang);
      _exit(threads == 3 && check() ? 0 : 1);
    }
    waitpid(child, &status, 0);
  }).join();
  return status == 0;
}

}  // namespace linreg::test
