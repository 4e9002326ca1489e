// Boost.Math, kept to one file. NaN in gives NaN out. Infinite degrees of freedom mean the normal distribution.
#pragma once

namespace linreg {

/// The chance of a t at least this far from zero, and the t for which that is `chance`.
double two_sided_p(double t, double df);
double two_sided_t(double chance, double df);

/// The chance of an F at least this large.
double f_tail(double f, double df_above, double df_below);

}  // namespace linreg
