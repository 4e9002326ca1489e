// What a Result says of the columns of wide data, found from a basis B of its rows.
#pragma once

#include <linreg/fit.hpp>

#include <functional>

#include "backend/algebra.hpp"

namespace linreg {

/// The projector P = B^T (B B^T)^+ B onto the space of the rows.
struct RowProjector {
  DenseMatrix b;
  Index rank;
  std::function<Matrix(const Matrix&)> solve;  ///< Multiplies by (B B^T)^+.
  double error;                                ///< The share by which that may move a projection.
  double least_singular_value;                 ///< Of B, but for those that count as zero.
};

/// Whether it is certain that all varying columns make up one dependency. `norms` are their lengths.
bool is_one_dependency(const RowProjector& projector, const Vector& norms, Backend& host);

/// Lists each constant column, and with `joins_the_rest` all others as one dependency.
std::vector<Dependency> list_dependencies(const Vector& norms, bool joins_the_rest);

/// An estimate of the condition of B with columns of unit length. Its `gram` is U^T U. With `is_regular`, the rows are
/// far from dependent and of like lengths.
double estimate_unit_condition(const DenseMatrix& b, const DenseMatrix& gram, const DenseMatrix& u, const Vector& norms,
                               bool is_regular, Backend& host);

}  // namespace linreg
