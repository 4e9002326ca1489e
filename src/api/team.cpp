#include "data/tree.hpp"

namespace linreg {

void together(Team& team, const std::function<void()>& work) {
  const auto attempt = [&] {
    work();
    return true;
  };
  Tree(team).all_reduce(attempt, [](bool /*mine*/, bool /*theirs*/) {});
}

}  // namespace linreg
