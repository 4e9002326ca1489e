/// linreg: least squares, ridge and gradient descent on CPUs and NVIDIA GPUs.
///
/// Names come from the mathematics. X has n rows and d columns, and y holds k targets. w are the coefficients and
/// b the intercept; "weights" (s) are always sample weights. r = Xw + b - y is the residual, and G = X^T X the
/// Gram matrix.
///
/// No call changes its input, prints or exits, and only a Factorization goes on using it. Separate calls are safe from
/// separate threads. The same call on the same device and thread count gives the same bits.
#pragma once

#include <linreg/accumulator.hpp>
#include <linreg/constrained.hpp>
#include <linreg/descent.hpp>
#include <linreg/device.hpp>
#include <linreg/error.hpp>
#include <linreg/factorization.hpp>
#include <linreg/fit.hpp>
#include <linreg/groups.hpp>
#include <linreg/joint_test.hpp>
#include <linreg/lasso.hpp>
#include <linreg/mask.hpp>
#include <linreg/matrix_view.hpp>
#include <linreg/model.hpp>
#include <linreg/queued.hpp>
#include <linreg/ridge.hpp>
#include <linreg/rolling.hpp>
#include <linreg/sparse.hpp>
#include <linreg/summary.hpp>
#include <linreg/table.hpp>
#include <linreg/team.hpp>
