// The combinations B^T A of wide rows, where they cancel too much for a product in f64.
//
// Each factor is split into a coarse slice and the rest, so that the product of the coarse slices has no rounding error
// (Ozaki, Ogita, Oishi and Rump, 2012). Three plain products then give about 20 more bits than one.
#pragma once

#include "solve/dual_rows.hpp"

namespace linreg {

/// It reads the given rows once, since the copy B has been rounded.
FineProduct combine_in_slices(Passes& passes, const DualRows& rows, const Matrix& dual);

}  // namespace linreg
