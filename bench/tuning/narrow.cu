#include "cuda/gram_narrow.cuh"
#include "trials.hpp"

namespace linreg::tuning {
namespace {

std::string name_of(cuda::NarrowChoice choice) { return join("columns ", choice.columns, ", depth ", choice.depth); }

template <class T, int Columns, int Depth>
Candidate narrow() {
  return {name_of({Columns, Depth}), {.gram = cuda::launch_narrow<T, Columns, Depth>}};
}

template <class T>
void add_trials_of_type(Trials& trials, bool by_row) {
  const auto panel = [](auto&... arguments) {
    cuda::gram_panel<T>(arguments...);
    return true;
  };
  for_each_index<swept(cuda::kNarrowChoices<T>.size())>([&](auto index) {
    constexpr cuda::NarrowChoice kIs = cuda::kNarrowChoices<T>[decltype(index)::value];
    trials.push_back({"narrow Gram",
                      {Work::fit, kIs.columns - 1, kTypeOf<T>, by_row},
                      {{name_of(kIs)},
                       narrow<T, kIs.columns, (kIs.depth + 1) / 2>(),
                       narrow<T, kIs.columns, 2 * kIs.depth>(),
                       {"the panel kernel", {.gram = panel}}}});
  });
}

}  // namespace

void add_narrow_trials(Trials& trials) {
  for (const bool by_row : {true, false}) {
    add_trials_of_type<double>(trials, by_row);
    add_trials_of_type<float>(trials, by_row);
  }
}

}  // namespace linreg::tuning
