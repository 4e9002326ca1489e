// Splitting a pass over threads. Parts are fixed by the sizes alone, so the sums do not depend on scheduling.
#pragma once

#include <algorithm>
#include <exception>
#include <functional>
#include <system_error>
#include <thread>
#include <vector>

#include "base/float_environment.hpp"
#include "base/fork.hpp"
#include "base/interrupt.hpp"
#include "base/views.hpp"

namespace linreg {

/// A parallel loop without OpenMP, for the child of a fork. A part that cannot have a thread runs on the caller's.
inline void run_on_new_threads(int parts, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  for (int part = 1; part < parts; ++part) {
    try {
      threads.emplace_back(std::cref(work), part);
    } catch (const std::system_error&) {
      work(part);
    }
  }
  work(0);
}

/// Calls `work(part)` for each part, each on a thread of its own. Rethrows the first part's exception, if any.
template <class F>
void for_each_part(int parts, F work) {
  poll_interrupt();
  if (parts == 1) return work(0);
  InterruptScope* const interruptible = InterruptScope::current();
  std::vector<std::exception_ptr> failures(parts);
  const FloatEnvironment inherited = FloatEnvironment::of_caller();
  const auto attempt = [&](int part) {
    try {
      const FloatEnvironment plain;
      const InterruptScope::Shared shared(interruptible);
      work(part);
    } catch (...) {
      failures[part] = std::current_exception();
    }
  };
  if (is_forked_child) {
    run_on_new_threads(parts, attempt);
  } else {
#pragma omp parallel for num_threads(parts) schedule(static, 1)
    for (int part = 0; part < parts; ++part) attempt(part);
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

/// How many of `threads` repay waking them, where a row costs about `passes` times as much as reading it.
inline int useful_threads(const Rows& rows, double passes, int threads) {
  constexpr double kValuesPerThread = 32768;
  constexpr double kRowsPerThread = 32;
  const auto n = static_cast<double>(rows.count());
  const double useful =
      std::min(n * static_cast<double>(rows.columns()) * passes / kValuesPerThread, n / kRowsPerThread);
  return static_cast<int>(std::clamp(useful, 1.0, static_cast<double>(threads)));
}

/// `work(share, first)` for each of `parts` consecutive shares of the rows, where `first` is the share's first row.
template <class F>
auto map_shares(const Rows& rows, int parts, F work) {
  std::vector<decltype(work(rows, Index{}))> results(parts);
  const auto start = [&](Index part) { return rows.count() / parts * part + std::min(part, rows.count() % parts); };
  for_each_part(parts, [&](int part) {
    results[part] = work(rows.slice(start(part), start(part + 1) - start(part)), start(part));
  });
  return results;
}

/// The sum of the vectors that `work(share)` gives.
template <class F>
auto sum_shares(const Rows& rows, int parts, F work) {
  auto results = map_shares(rows, parts, [&](const Rows& share, Index /*first*/) { return work(share); });
  auto total = std::move(results[0]);
  const Index size = std::ssize(total);
  const int adders = size * parts < (Index{1} << 17) ? 1 : parts;
  for_each_part(adders, [&](int adder) {
    for (int part = 1; part < parts; ++part) {
      for (Index i = size * adder / adders; i < size * (adder + 1) / adders; ++i) total[i] += results[part][i];
    }
  });
  return total;
}

}  // namespace linreg
