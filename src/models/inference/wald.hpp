// Wald's test of linear restrictions, in its F form.
#pragma once

#include <linreg/joint_test.hpp>

#include "models/inference/restrictions.hpp"

namespace linreg {

inline Index features_of(const Model& model) { return std::ssize(model.coefficients) / std::ssize(model.intercepts); }

/// The summary's parts have been checked, if it has degrees of freedom.
JointTest wald_test(const Summary& summary, Restrictions restrictions, Index target);

}  // namespace linreg
