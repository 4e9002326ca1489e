// A sparse Cholesky factor of the Schur complement of level_equations.hpp. Conjugate gradients are slow on graphs with
// narrow passages, such as chains of firms, and those are the graphs whose factors have little fill.
#pragma once

#include <functional>

#include "backend/demeaning.hpp"
#include "base/host_algebra.hpp"

namespace linreg {

/// A cell is some rows with the same levels, and a group is the cells of one major level.
struct Cells {
  Index minors = 0;                     ///< The number of minor categories.
  Indices starts;                       ///< Of each group, and then the end.
  Indices movers;                       ///< The groups with more than one cell. No other enters the complement.
  std::shared_ptr<LevelCode[]> levels;  ///< For each cell and minor category, a number among all minor levels.
  std::shared_ptr<double[]> weights;
};

/// Multiplies each row of a matrix, which has a column for each minor level, by nearly the complement's inverse.
using ComplementSolver = std::function<Matrix(const Matrix&)>;

/// It is empty if the factor would take more than a few times the memory of the cells, or too long.
ComplementSolver factor_complement(const Cells& cells, Index minor_levels);

}  // namespace linreg
