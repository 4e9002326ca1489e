// The small host algebra, which is Eigen's.
#pragma once

#include <linreg/matrix_view.hpp>

#include <Eigen/Core>
#include <map>
#include <span>
#include <vector>

#include "base/double_double.hpp"

namespace linreg {

using Matrix = Eigen::MatrixXd;
using Vector = Eigen::VectorXd;
using RowMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Indices = std::vector<Index>;
using DoubleDoubles = std::vector<DoubleDouble>;

template <class Dense>
auto span_of(Dense& values) {
  return std::span(values.data(), static_cast<std::size_t>(values.size()));
}

/// Column after column.
template <class Dense>
std::vector<double> to_vector(const Dense& values) {
  std::vector<double> flat(values.size());
  Matrix::Map(flat.data(), values.rows(), values.cols()) = values;
  return flat;
}

DoubleDoubles to_double_doubles(const Vector& values);
Vector rounded(const DoubleDoubles& values);
/// 0, 1, ..., count - 1.
Indices first_indices(Index count);
/// Up to `count` of the numbers below n, spread by the golden ratio, so that no period in the data can hide from them.
/// A longer list starts with a shorter one, until it is all of them in order.
Indices spread_rows(Index n, Index count);
/// The entries at these positions.
Indices pick(const Indices& from, const Indices& positions);

/// Overwrites b with U^-1 b, or with (U^T U)^-1 b, for an upper triangular U.
void solve_upper(const Eigen::Ref<const Matrix>& u, Eigen::Ref<Vector> b);
void solve_normal(const Eigen::Ref<const Matrix>& u, Eigen::Ref<Vector> b);

/// The squared length of each row, read in the order of memory.
Vector row_squares(const Eigen::Ref<const Matrix>& matrix);

/// The places at which each value stands.
std::map<double, Indices> places_of(std::span<const double> values);

/// R of the QR factorisation of some columns of an upper triangular U, given in ascending order. It costs little
/// when few columns are chosen, and also when few are left out.
Matrix column_triangle(const Eigen::Ref<const Matrix>& u, const Indices& columns);

}  // namespace linreg
