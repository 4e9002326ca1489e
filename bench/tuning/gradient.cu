#include "cuda/gradient_shapes.cuh"
#include "trials.hpp"

namespace linreg::tuning {
namespace {

using cuda::GradientChoice;

/// With more columns, or more bytes in flight, a thread would run out of registers.
constexpr int kMostColumns = 16;
constexpr std::size_t kMostBytes = 512;

std::string name_of(GradientChoice choice) {
  return join("lanes ", choice.lanes, ", warps ", choice.warps, ", columns ", choice.columns, ", depth ", choice.depth);
}

/// All are at least as wide as the shape that they come from.
constexpr std::array<GradientChoice, 6> neighbours(GradientChoice of) {
  const auto [dense, lanes, warps, columns, depth] = of;
  return {{{dense, lanes, warps, columns, depth / 2},
           {dense, lanes, warps, columns, 2 * depth},
           {dense, lanes / 2, warps, 2 * columns, depth},
           {dense, lanes, warps / 2, 2 * columns, depth},
           {dense, 2 * lanes, warps, (columns + 1) / 2, 2 * depth},
           {dense, lanes, 2 * warps, (columns + 1) / 2, 2 * depth}}};
}

constexpr bool is_possible(GradientChoice choice, std::size_t element_size) {
  return choice.lanes >= 1 && choice.lanes <= 32 && choice.warps >= 1 && choice.warps <= cuda::kWarps &&
         choice.depth >= 1 && choice.columns <= kMostColumns &&
         element_size * choice.columns * choice.depth <= kMostBytes;
}

template <class T, std::size_t Entry>
Trial trial_of_entry() {
  constexpr GradientChoice kChosen = cuda::kGradientChoices<T>[Entry];
  const Index width = Index{kChosen.lanes} * kChosen.warps * kChosen.columns;
  Trial trial{"gradient", {Work::gradient, width, kTypeOf<T>, kChosen.dense}, {{name_of(kChosen)}}};
  for_each_index<neighbours(kChosen).size()>([&](auto index) {
    constexpr GradientChoice kIs = neighbours(cuda::kGradientChoices<T>[Entry])[decltype(index)::value];
    if constexpr (is_possible(kIs, sizeof(T))) {
      using Shape = cuda::GradientShape<T, kIs.dense, kIs.lanes, kIs.warps, kIs.columns, kIs.depth>;
      trial.candidates.push_back({name_of(kIs), {.gradient = cuda::launch_gradient<Shape>}});
    }
  });
  return trial;
}

template <class T>
void add_trials_of(Trials& trials) {
  for_each_index<swept(cuda::kGradientChoices<T>.size())>(
      [&](auto index) { trials.push_back(trial_of_entry<T, decltype(index)::value>()); });
}

}  // namespace

void add_gradient_trials(Trials& trials) {
  add_trials_of<double>(trials);
  add_trials_of<float>(trials);
}

}  // namespace linreg::tuning
