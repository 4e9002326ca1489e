#pragma once

#include <linreg/device.hpp>
#include <linreg/matrix_view.hpp>

#include <vector>

namespace linreg {

/// y = Xw + b for k targets, in host memory.
struct Model {
  std::vector<double> coefficients;  ///< w: d for each target, one target after another.
  std::vector<double> intercepts;    ///< b: one for each target.
};

/// Writes Xw + b to `out`, which is n x k, of either type, on the host or the device, and shares no element with X.
///
/// Reads X once. Throws Error for mismatched shapes, a value that is not finite, or a prediction that overflows;
/// after either of the last two, `out` holds unspecified values.
LINREG_API void predict(const MatrixView& x, const Model& model, const OutputView& out, const Device& device = {});

}  // namespace linreg
