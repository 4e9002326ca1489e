#pragma once

#include "data/row_passes.hpp"
#include "models/penalties/design.hpp"
#include "solve/moments.hpp"

namespace linreg::penalties {

/// Whether to solve on some columns at a time, and never form the Gram matrix.
bool needs_screening(const RowPasses& passes);

/// Whether the backend's algebra can read a view where it lies.
bool is_plain(const MatrixView& view, const Backend& backend);
/// Some rows of a view, on the host.
Matrix download(const LocalPasses& local, const MatrixView& view, std::span<const Index> rows);

/// The weighted and centred rows as a factor, with each column times `to_unit`. Many columns stay with `passes`, and
/// each pass that does not see adds to `reads`. Fewer are brought to the host.
SharedFactor centred_rows(RowPasses& passes, const Moments& moments, const Vector& to_unit, Index& reads);

}  // namespace linreg::penalties
