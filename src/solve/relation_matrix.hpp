// Many relations among the same rounded columns, confirmed together by matrix products in plain f64.
//
// The rank rule allows each rounded column an error far above that of such a product, so no compensated arithmetic is
// needed to see that a relation holds. Nor would it make the relation more accurate, since rounding has left its last
// digits open.
#pragma once

#include "solve/relations.hpp"

namespace linreg {

/// A link for each relation that it has confirmed. The others may still hold.
std::vector<std::optional<ColumnDependency>> confirm_as_matrices(Passes& passes, const Moments& moments,
                                                                 const TriangularFactor& kept,
                                                                 std::span<const Relation> relations, RowTest& test);

}  // namespace linreg
