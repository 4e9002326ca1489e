// What bench_gpu_tuning times: for each choice that the CUDA backend makes, a problem and the candidates for it.
#pragma once

#include <linreg/linreg.hpp>

#include "base/errors.hpp"
#include "cuda/tuning.hpp"

namespace linreg::tuning {

enum class Work { fit, gradient, hc3, leave_one_out, mini_batches };

/// It has one target, and as many rows as fill the bytes that the sweep is given.
struct Problem {
  Work work;
  Index d;
  ElementType type = ElementType::f64;
  bool by_row = true;
  Memory memory = Memory::device;
  Index batch_size = 0;
};

struct Candidate {
  std::string name;
  cuda::Tuning tuning{};
  Device (*open)() = [] { return Device::cuda(); };
};

/// The first candidate is what the library chooses.
struct Trial {
  std::string choice;
  Problem problem;
  std::vector<Candidate> candidates;
};
using Trials = std::vector<Trial>;

// Each entry of a kernel's table meets the shapes that are one step from it, so the sweep follows the tables.
void add_narrow_trials(Trials& trials);
void add_panel_trials(Trials& trials);
void add_gradient_trials(Trials& trials);
void add_meat_trials(Trials& trials);
/// The numbers in Tuning, the rung in low precision, and `automatic`.
void add_setting_trials(Trials& trials);

template <class T>
inline constexpr ElementType kTypeOf = sizeof(T) == sizeof(float) ? ElementType::f32 : ElementType::f64;

/// With more tiles of the tensor cores to a warp, their sums leave a thread too few registers.
inline constexpr int kMostTiles = 24;

/// Calls `f` with each index under `Count`, as a constant.
template <std::size_t Count, class F>
void for_each_index(F f) {
  cuda::any_index<Count>([&](auto index) {
    f(index);
    return false;
  });
}

/// How many of a table's entries are swept. Compiling them all takes minutes, which the test on the emulator spares.
constexpr std::size_t swept(std::size_t entries) { return LINREG_SWEEP_ALL ? entries : 1; }

}  // namespace linreg::tuning
