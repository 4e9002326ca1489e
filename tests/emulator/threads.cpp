// Runs a block's threads as fibers.
#include <boost/context/fiber.hpp>
#include <cstdint>
#include <cstring>
#include <deque>
#include <span>
#include <vector>

#include "emulator.hpp"

namespace emulator {

Index3 threadIdx, blockIdx, gridDim;

namespace {

enum class State { ready, at_exchange, at_barrier, at_grid_barrier, finished };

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
constexpr std::size_t kGuard = 64;

struct Block {
  Thread threads[kMostThreads];
  std::vector<double> shared;
};

// The blocks that are alive together. They are never destroyed: the fibers wait for the next kernel for ever.
std::deque<Block>& resident = *new std::deque<Block>;
Block* block = nullptr;  // The one that is running.
const std::function<void()>* body = nullptr;
double posted[kMostThreads / kLanes][2][3 * kLanes];
bool backwards = false;
bool last_block_first = false;

void pause(State state) {
  Thread& me = block->threads[threadIdx.x];
  me.state = state;
  me.scheduler = std::move(me.scheduler).resume();
}

void resume(unsigned index) {
  Thread& next = block->threads[threadIdx.x = index];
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
      if (const State state = block->threads[index].state; state == State::finished || state == State::at_grid_barrier)
        continue;
      resume(index);
      exchanging += block->threads[index].state == State::at_exchange ? 1 : 0;
      waiting = waiting || block->threads[index].state == State::at_barrier;
    }
    if (exchanging == 0) return waiting;
    if (exchanging != kLanes) violation("only part of a warp reached a shuffle or mma");
  }
}

void start_block(unsigned count, std::size_t shared_bytes) {
  block->shared.resize(shared_bytes / sizeof(double) + kGuard);
  std::memset(block->shared.data(), 0xff, block->shared.size() * sizeof(double));
  for (Thread& thread : std::span(block->threads, count)) {
    thread.state = State::ready;
    thread.exchanges = 0;
    thread.started.clear();
    thread.committed.clear();
  }
}

/// Runs a block to its end, or to the next barrier of the grid. Returns whether it stopped at one.
bool run_block(unsigned count, std::size_t shared_bytes) {
  backwards = !backwards;
  for (bool waiting = true; waiting;) {
    waiting = false;
    for (unsigned i = 0; i < count; i += kLanes) waiting = run_warp(backwards ? count - kLanes - i : i) || waiting;
  }
  const auto* const bytes = reinterpret_cast<const unsigned char*>(block->shared.data());
  for (std::size_t i = shared_bytes; i < block->shared.size() * sizeof(double); ++i) {
    if (bytes[i] != 0xff) violation("a kernel wrote past its shared memory");
  }
  unsigned stopped = 0;
  for (Thread& thread : std::span(block->threads, count)) {
    if (thread.state != State::at_grid_barrier) continue;
    thread.state = State::ready;
    ++stopped;
  }
  if (stopped % count != 0) violation("only part of a block reached a barrier of the grid");
  return stopped > 0;
}

}  // namespace

void run_grid(unsigned blocks, unsigned count, std::size_t shared_bytes, bool cooperative,
              const std::function<void()>& kernel) {
  body = &kernel;
  gridDim.x = blocks;
  const unsigned together = cooperative ? blocks : 1;
  last_block_first = !last_block_first;
  while (resident.size() < together) resident.emplace_back();
  for (unsigned first = 0; first < blocks; first += together) {
    for (unsigned round = 0, stopped = together; stopped > 0; ++round) {
      stopped = 0;
      for (unsigned i = 0; i < together; ++i) {
        const unsigned place = round % 2 == 0 ? i : together - 1 - i;
        block = &resident[place];
        blockIdx.x = last_block_first ? blocks - 1 - (first + place) : first + place;
        if (round == 0) start_block(count, shared_bytes);
        stopped += run_block(count, shared_bytes) ? 1 : 0;
      }
      if (stopped > 0 && !cooperative) violation("a grid that is not cooperative reached a barrier");
      if (stopped % together != 0) violation("only part of a grid reached its barrier");
    }
  }
}

double* shared_memory() { return block->shared.data(); }
void barrier() { pause(State::at_barrier); }
void sync_grid() { pause(State::at_grid_barrier); }

const double* exchange(double a, double b, double c) {
  double* const all = posted[threadIdx.x / kLanes][block->threads[threadIdx.x].exchanges++ % 2];
  double* const mine = all + 3 * (threadIdx.x % kLanes);
  mine[0] = a;
  mine[1] = b;
  mine[2] = c;
  pause(State::at_exchange);
  return all;
}

void start_copy(void* to, const void* from, std::size_t bytes) {
  if ((reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from)) % bytes != 0)
    violation("an asynchronous copy is not aligned to its size");
  std::memset(to, 0xff, bytes);  // It may land at any moment from now on, so nobody may still be reading there.
  block->threads[threadIdx.x].started.push_back({to, from, bytes});
}

void commit_copies() {
  Thread& me = block->threads[threadIdx.x];
  me.committed.emplace_back().swap(me.started);
}

void wait_for_copies(std::size_t groups_left) {
  for (Thread& me = block->threads[threadIdx.x]; me.committed.size() > groups_left; me.committed.pop_front()) {
    for (const Copy& copy : me.committed.front()) std::memcpy(copy.to, copy.from, copy.bytes);
  }
}

}  // namespace emulator
