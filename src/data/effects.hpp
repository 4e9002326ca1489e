// Predictions of a model with absorbed effects.
#pragma once

#include <linreg/model.hpp>

#include "data/categories.hpp"
#include "data/local_passes.hpp"

namespace linreg {

/// As LocalPasses::predict, plus the effects of each row's levels. Throws Error for a level that has none.
bool predict_with_effects(LocalPasses& passes, const Matrix& coefficients, std::span<const Category> categories,
                          std::span<const Effects> effects, const OutputView& out);

}  // namespace linreg
