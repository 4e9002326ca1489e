// From the relations that a factor suggests to those that hold in every row, with every digit that matters.
#pragma once

#include "solve/minimum_norm.hpp"
#include "solve/rank.hpp"
#include "solve/row_test.hpp"
#include "solve/triangular_factor.hpp"

namespace linreg {

/// A relation that some row breaks by more than its rounding.
struct BrokenRelation {
  Index place;  ///< Among the relations.
  Index row;
};

struct Confirmed {
  std::vector<ColumnDependency> links;  ///< One for each relation, the broken ones too.
  std::vector<BrokenRelation> broken;
};

/// `relations` are to the `kept` columns, and their `column` counts those of X. Those for which `needs_test` is false
/// are taken as they are. `test` may be null if there is no other.
Confirmed confirm_relations(Passes& passes, const Moments& moments, const TriangularFactor& kept,
                            std::span<const Relation> relations, RowTest* test,
                            const std::function<bool(const Relation&)>& needs_test);

}  // namespace linreg
