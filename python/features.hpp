// X from Python, which alone may be sparse.
#pragma once

#include <linreg/matrix_view.hpp>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <array>

namespace linreg::python {

/// From an array, or from the tuple (is_csc, rows, cols, values, offsets, indices). It keeps the arrays alive.
struct Features {
  explicit Features(nanobind::handle given);

  MatrixView view;
  std::array<nanobind::ndarray<nanobind::ro>, 3> held;
};

}  // namespace linreg::python
