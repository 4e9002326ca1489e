#pragma once

#include <linreg/device.hpp>
#include <linreg/labels.hpp>
#include <linreg/matrix_view.hpp>

#include <vector>

namespace linreg {

/// The fixed effects of one absorbed category. docs/absorb.md says how they are normalised.
struct Effects {
  std::vector<Index> levels;   ///< The labels that occur in rows of positive weight, in ascending order.
  std::vector<double> values;  ///< One for each level, one target after another.
};

/// y = Xw + b for k targets, in host memory.
struct Model {
  std::vector<double> coefficients;  ///< w: d for each target, one target after another.
  std::vector<double> intercepts;    ///< b: one for each target.
  std::vector<Effects> effects{};    ///< For each absorbed category. A row's prediction gains those of its levels.
};

/// Writes Xw + b to `out`, which is n x k, of either type, on the host or the device, and shares no element with X.
///
/// Reads X once. Throws Error for mismatched shapes, a value that is not finite, or a prediction that overflows;
/// after either of the last two, `out` holds unspecified values.
LINREG_API void predict(const MatrixView& x, const Model& model, const OutputView& out, const Device& device = {});

/// The same for a model with effects, which it adds. `absorb` has the rows' labels in each category, as in Options. A
/// level that the model has not seen is an error.
LINREG_API void predict(const MatrixView& x, const std::vector<Labels>& absorb, const Model& model,
                        const OutputView& out, const Device& device = {});

}  // namespace linreg
