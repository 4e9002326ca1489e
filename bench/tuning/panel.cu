#include "cuda/gram_panel_shapes.cuh"
#include "trials.hpp"

namespace linreg::tuning {
namespace {

using cuda::PanelChoice;

std::string name_of(PanelChoice choice) {
  return join("octets ", choice.octets, ", parts ", choice.parts, ", height ", choice.height, ", stages ",
              choice.stages, ", blocks ", choice.blocks_per_processor);
}

/// Another block needs shared memory too, so it comes with shorter panels.
constexpr std::array<PanelChoice, 8> neighbours(PanelChoice of) {
  const auto [octets, parts, height, stages, blocks] = of;
  return {{{octets, parts, height, stages - 1, blocks},
           {octets, parts, height, stages + 1, blocks},
           {octets, parts, height / 2, stages, blocks},
           {octets, parts, 2 * height, stages, blocks},
           {octets, parts / 2, height, stages, blocks},
           {octets, 2 * parts, height, stages, blocks},
           {octets, parts, height, stages, blocks - 1},
           {octets, parts, height / 2, stages, blocks + 1}}};
}

template <class T, bool ByRow, std::size_t Entry>
Trial trial_of_entry() {
  constexpr PanelChoice kChosen = cuda::kPanelChoices<T>[Entry];
  // The last octet takes y and the ones.
  Trial trial{"Gram panel", {Work::fit, Index{8} * (kChosen.octets - 1), kTypeOf<T>, ByRow}, {{name_of(kChosen)}}};
  for_each_index<neighbours(kChosen).size()>([&](auto index) {
    constexpr PanelChoice kIs = neighbours(cuda::kPanelChoices<T>[Entry])[decltype(index)::value];
    if constexpr (kIs.parts >= 1 && kIs.parts <= cuda::kWarps && kIs.blocks_per_processor >= 1) {
      using Shape = cuda::PanelShape<T, kIs.octets, kIs.parts, kIs.height, ByRow>;
      if constexpr (Shape::kCanStream && Shape::kTiles <= kMostTiles) {
        const auto launch = cuda::launch_panel<Shape, kIs.stages, kIs.blocks_per_processor>;
        trial.candidates.push_back({name_of(kIs), {.gram = launch}});
      }
    }
  });
  return trial;
}

template <class T, bool ByRow>
void add_trials_of(Trials& trials) {
  for_each_index<swept(cuda::kPanelChoices<T>.size())>(
      [&](auto index) { trials.push_back(trial_of_entry<T, ByRow, decltype(index)::value>()); });
}

}  // namespace

void add_panel_trials(Trials& trials) {
  add_trials_of<double, true>(trials);
  add_trials_of<double, false>(trials);
  add_trials_of<float, true>(trials);
  add_trials_of<float, false>(trials);
}

}  // namespace linreg::tuning
