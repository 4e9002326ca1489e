#pragma once

#include <linreg/matrix_view.hpp>

#include <span>
#include <vector>

namespace linreg {

/// Rows in the order of their labels. Rows of one label keep their own order.
struct Runs {
  explicit Runs(std::span<const Index> of);

  std::vector<Index> labels;  ///< Ascending.
  std::vector<Index> starts;  ///< Where in `order` each label's rows begin, and then the end.
  std::vector<Index> order;   ///< Empty if the rows are in order already.
};

}  // namespace linreg
