// Reducing rows to a factor with the accuracy of QR, for streams and for folds.
#pragma once

#include "data/passes.hpp"
#include "data/row_factor.hpp"

namespace linreg {

/// One pass, unless the rows are ill-conditioned. They may all have weight zero. Throws Error for a bad value.
RowFactor factor_rows(Passes& passes);

/// The same, into a stream.
void add_rows(Passes& passes, StreamingQr& stream);

}  // namespace linreg
