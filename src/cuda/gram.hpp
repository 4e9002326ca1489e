// The Gram pass, from rows on the device to a matrix on the device.
#pragma once

#include "cuda/libraries.hpp"

namespace linreg::cuda {

/// A GramRequest whose arrays lie on the device.
struct GramInputs {
  const double* scale;  ///< One for each column of Z = [1 X Y], or null if all are 1.
  const double* shift;  ///< One for each column of Z.
  double weight_scale;
  bool checked;
  Index leading;
  MatrixRef whitener;
  Precision precision = Precision::f64;
};

/// Queues the work that writes the answer to a GramRequest, (leading + 1) m values, to device memory. It neither waits
/// nor copies to or from the host. It overwrites the buffers `staged`, `partials`, `totals`, `products` and `pointers`.
void gram(Workspace& workspace, Libraries& libraries, const Rows& rows, const GramInputs& inputs, double* answer);

/// The part of `gram` that serves a precision below f64.
void gram_in_low_precision(Libraries& libraries, const Rows& rows, const GramInputs& inputs, double* answer);

/// As Backend::gram_rates.
GramRates gram_rates_of_card(int index);

/// As Backend::gram_error.
double gram_error(const Workspace& workspace, Index columns);

}  // namespace linreg::cuda
