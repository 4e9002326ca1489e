// The caller's mask and labels, in the forms that the passes take. Each new array is made where the caller's lies.
#pragma once

#include "data/lease.hpp"

namespace linreg {

/// Enough of a view for a Lease to find where the mask lies.
inline MatrixView place_of(const Mask& mask) {
  return {mask.data, ElementType::f32, mask.memory, mask.count, mask.count == 0 ? 0 : 1};
}

/// The same rows, with their mask, if they have one, folded into new weights.
RowsCopy fold_mask(const Rows& rows, const Lease& lease);

/// The same labels in 64 bits.
IndexArray widen(const Labels& labels, const Lease& lease);

}  // namespace linreg
