#include "cuda/meat.cuh"
#include "trials.hpp"

namespace linreg::tuning {
namespace {

using cuda::MeatChoice;

std::string name_of(MeatChoice choice) {
  return join("octets ", choice.octets, ", parts ", choice.parts, ", blocks ", choice.blocks_per_processor);
}

constexpr std::array<MeatChoice, 4> neighbours(MeatChoice of) {
  const auto [octets, parts, blocks] = of;
  return {{{octets, parts / 2, blocks},
           {octets, 2 * parts, blocks},
           {octets, parts, blocks - 1},
           {octets, parts, blocks + 1}}};
}

template <std::size_t Entry>
Trial trial_of_entry() {
  constexpr MeatChoice kChosen = cuda::kMeatChoices[Entry];
  Trial trial{"robust errors", {Work::hc3, Index{8} * (kChosen.octets - 1)}, {{name_of(kChosen)}}};
  for_each_index<neighbours(kChosen).size()>([&](auto index) {
    constexpr MeatChoice kIs = neighbours(cuda::kMeatChoices[Entry])[decltype(index)::value];
    if constexpr (kIs.parts <= cuda::kWarps && cuda::tile_count(kIs.octets) <= kMostTiles * kIs.parts &&
                  kIs.blocks_per_processor >= 1) {
      const auto launch = cuda::launch_meat<kIs.octets, kIs.parts, kIs.blocks_per_processor>;
      trial.candidates.push_back({name_of(kIs), {.meat = launch}});
    }
  });
  return trial;
}

}  // namespace

void add_meat_trials(Trials& trials) {
  for_each_index<swept(cuda::kMeatChoices.size())>(
      [&](auto index) { trials.push_back(trial_of_entry<decltype(index)::value>()); });
}

}  // namespace linreg::tuning
