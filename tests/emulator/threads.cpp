// Runs a block's threads as fibers.
#include <boost/context/fiber.hpp>
#include <cstring>
#include <deque>
#include <vector>

#include "emulator.hpp"

namespace emulator {

Index3 threadIdx, blockIdx, gridDim;

namespace {

enum class State { ready, at_exchange, at_barrier, finished };

struct Copy {
  void* to;
  const void* from;
  std::size_t bytes;
};

struct Thread {
  boost::context::fiber self, scheduler;
  State state = State::finished;
  unsigned exchanges = 0;
  std::vector<Copy> started;
  std::deque<std::vector<Copy>> committed;
};

constexpr unsigned kMostThreads = 1024;
constexpr std::size_t kLanes = 32;

// Never destroyed: the fibers wait for the next kernel for ever.
Thread* const threads = new Thread[kMostThreads];
const std::function<void()>* body = nullptr;
std::vector<double> shared;
double posted[kMostThreads / kLanes][2][3 * kLanes];
bool backwards = false;

void pause(State state) {
  Thread& me = threads[threadIdx.x];
  me.state = state;
  me.scheduler = std::move(me.scheduler).resume();
}

void resume(unsigned index) {
  Thread& next = threads[threadIdx.x = index];
  if (!next.self) {
    next.self = boost::context::fiber([&next](boost::context::fiber&& scheduler) -> boost::context::fiber {
      next.scheduler = std::move(scheduler);
      for (;;) {
        (*body)();
        pause(State::finished);
      }
    });
  }
  next.self = std::move(next.self).resume();
}

/// Runs a warp as far as it can go alone. Lanes that have returned count as arrived at a barrier, and at no exchange.
bool run_warp(unsigned first) {
  for (;;) {
    unsigned exchanging = 0;
    bool waiting = false;
    for (unsigned i = 0; i < kLanes; ++i) {
      const unsigned index = first + (backwards ? kLanes - 1 - i : i);
      if (threads[index].state == State::finished) continue;
      resume(index);
      exchanging += threads[index].state == State::at_exchange ? 1 : 0;
      waiting = waiting || threads[index].state == State::at_barrier;
    }
    if (exchanging == 0) return waiting;
    if (exchanging != kLanes) violation("only part of a warp reached a shuffle or mma");
  }
}

}  // namespace

void run_grid(unsigned blocks, unsigned count, std::size_t shared_bytes, const std::function<void()>& kernel) {
  constexpr std::size_t kGuard = 64;
  body = &kernel;
  gridDim.x = blocks;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    shared.resize(shared_bytes / sizeof(double) + kGuard);
    std::memset(shared.data(), 0xff, shared.size() * sizeof(double));
    backwards = !backwards;
    for (unsigned i = 0; i < count; ++i) {
      threads[i].state = State::ready;
      threads[i].exchanges = 0;
      threads[i].started.clear();
      threads[i].committed.clear();
    }
    for (bool waiting = true; waiting;) {
      waiting = false;
      for (unsigned i = 0; i < count; i += kLanes) waiting = run_warp(backwards ? count - kLanes - i : i) || waiting;
    }
    const auto* const bytes = reinterpret_cast<const unsigned char*>(shared.data());
    for (std::size_t i = shared_bytes; i < shared.size() * sizeof(double); ++i) {
      if (bytes[i] != 0xff) violation("a kernel wrote past its shared memory");
    }
  }
}

double* shared_memory() { return shared.data(); }
void barrier() { pause(State::at_barrier); }

const double* exchange(double a, double b, double c) {
  double* const all = posted[threadIdx.x / kLanes][threads[threadIdx.x].exchanges++ % 2];
  double* const mine = all + 3 * (threadIdx.x % kLanes);
  mine[0] = a;
  mine[1] = b;
  mine[2] = c;
  pause(State::at_exchange);
  return all;
}

void start_copy(void* to, const void* from, std::size_t bytes) {
  std::memset(to, 0xff, bytes);  // It may land at any moment from now on, so nobody may still be reading there.
  threads[threadIdx.x].started.push_back({to, from, bytes});
}

void commit_copies() {
  Thread& me = threads[threadIdx.x];
  me.committed.emplace_back().swap(me.started);
}

void wait_for_copies(std::size_t groups_left) {
  for (Thread& me = threads[threadIdx.x]; me.committed.size() > groups_left; me.committed.pop_front()) {
    for (const Copy& copy : me.committed.front()) std::memcpy(copy.to, copy.from, copy.bytes);
  }
}

}  // namespace emulator
