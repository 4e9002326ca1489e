// The C API's sparse views as those of C++.
#include "api/c_arguments.hpp"

namespace linreg::c_api {

static_assert(static_cast<int>(Format::csr) == LINREG_CSR && static_cast<int>(Format::csc) == LINREG_CSC);

OutputView to_sparse_view(const linreg_view& view) {
  constexpr auto kCode = ErrorCode::invalid_argument;
  const linreg_sparse& given = required(static_cast<const linreg_sparse*>(view.data));
  if (given.format != LINREG_CSR && given.format != LINREG_CSC)
    fail(kCode, "the format of a sparse matrix must be LINREG_CSR or LINREG_CSC, not ", given.format);
  if (view.rows != given.rows || view.cols != given.cols || view.memory != given.memory)
    fail(kCode, "a sparse view must have the shape and the memory of its matrix");
  // What a byte cannot hold becomes a value that the checks refuse.
  const auto byte = [](std::int32_t value) {
    return static_cast<std::uint8_t>(std::min<std::uint32_t>(value, UINT8_MAX));
  };
  OutputView x(nullptr, static_cast<ElementType>(given.type), static_cast<Memory>(given.memory), given.rows, given.cols,
               0, 0);
  x.sparse = {given.values,
              given.offsets,
              given.indices,
              given.count,
              static_cast<Format>(given.format),
              byte(given.offset_size),
              byte(given.index_size),
              byte(given.base)};
  return x;
}

}  // namespace linreg::c_api
