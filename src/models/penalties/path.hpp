// Solves a design for each target at a sequence of strengths, each from the solution before.
#pragma once

#include "models/penalties/design.hpp"
#include "models/penalties/term.hpp"

namespace linreg::penalties {

struct PathRequest {
  std::function<Terms(Index target)> terms;
  std::vector<Strength> strengths{Strength{}};
  Matrix start{};  ///< A column for each target, within the bounds. Empty: the terms at rest.
};

/// Of one target, in the design's units.
struct Path {
  Matrix coefficients;  ///< A column for each strength.
  Vector gaps;          ///< The duality gap of each.
  Vector gradient;      ///< A^T (A v - b) at the last.
  Index steps = 0;
};

struct Workers {
  Backend& host;
  int threads;
  double rank_tolerance;
};

/// Gives `take` the path of each target, perhaps from several threads at once. If the Gram matrix cannot resolve one,
/// the design gains its factor. Throws Error if that does not converge either.
void solve_paths(Design& design, const PathRequest& request, const Workers& workers,
                 const std::function<void(Index target, const Path&)>& take);

}  // namespace linreg::penalties
