// The fits at the chosen penalties, one for each target, to the accuracy contract. All targets share each product and
// each pass, however many penalties there are.
#pragma once

#include "models/ridge/primal.hpp"
#include "solve/basis.hpp"

namespace linreg {

/// Newton steps on some fits, in the frame, and an estimate of the error that each will leave in any term.
struct RidgeSteps {
  Matrix steps;
  Vector errors;  ///< Empty if the size of the next step must show it.
};

/// Iterative refinement from compensated gradients, as in solve/refine.hpp. `unit_penalty` has a ridge of 1, and
/// `penalties` has that of each target. `solve(right, penalties)` solves the ridge equations of the fits' columns.
/// Returns whether all met the contract.
bool refine_fits(Passes& passes, const Moments& moments, std::vector<Regression*> fits,
                 const MinimumNormMap& unit_penalty, std::span<const double> penalties,
                 const std::function<RidgeSteps(const Matrix&, const Vector&)>& solve);

/// `pairs` are those of the equations, if they are known. Nothing if it cannot meet the contract.
std::optional<Model> fit_primal(Passes& passes, const PrimalEquations& equations, const Basis& basis,
                                const std::optional<Eigenpairs>& pairs, std::span<const double> penalties);

}  // namespace linreg
