#pragma once

#include "data/local_passes.hpp"

namespace linreg::penalties {

/// The rows here, in the backend's memory, with a sparse copy of the chosen columns of their sparse X. No column may be
/// chosen twice. The host picks the entries.
RowsCopy with_sparse_columns(const LocalPasses& local, std::span<const Index> chosen);

}  // namespace linreg::penalties
