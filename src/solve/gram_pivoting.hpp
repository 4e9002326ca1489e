// Which columns depend on which, from their Gram matrix alone.
#pragma once

#include <optional>

#include "solve/rank.hpp"

namespace linreg {

/// As `pivot`, from a Gram matrix H with a unit diagonal. That resolves no residual under about 1e-7, so the relations
/// are only guesses for the rows to confirm, and their `residual` is what rounding would leave. Gives nothing unless
/// each column is either far from dependent or as near as H can show.
std::optional<Pivoted> pivot_gram(const Matrix& h, const RankRule& rule, const Vector& priority, Backend& host);

/// Whether relations that all have the same terms are better taken as one matrix than one by one.
inline bool are_many(Index relations, Index terms) { return terms >= 16 && relations >= 4 && relations * terms >= 512; }

}  // namespace linreg
