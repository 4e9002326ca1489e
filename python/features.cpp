#include "conversions.hpp"

namespace linreg::python {
namespace {

Array array_of(nb::handle given) {
  Array array;
  if (!nb::try_cast(given, array)) throw nb::type_error("X must be an array");
  return array;
}

std::uint8_t size_of_integers(const Array& array) {
  if (array.dtype() != nb::dtype<std::int32_t>() && array.dtype() != nb::dtype<Index>())
    throw nb::value_error("the offsets and indices of a sparse X must be int32 or int64");
  return static_cast<std::uint8_t>(array.itemsize());
}

}  // namespace

Features::Features(nb::handle given) {
  if (!nb::isinstance<nb::tuple>(given)) {
    held[0] = array_of(given);
    view = view_of(held[0]);
    return;
  }
  held = {array_of(given[3]), array_of(given[4]), array_of(given[5])};
  const auto& [values, offsets, indices] = held;
  for (const Array& array : held) {
    if (array.ndim() != 1 || (array.size() > 1 && array.stride(0) != 1) || memory_of(array) != memory_of(values))
      throw nb::value_error("the arrays of a sparse X must be contiguous, with one dimension, and on one device");
  }
  const bool is_csc = nb::cast<bool>(given[0]);
  view = {nullptr, view_of(values).type, memory_of(values), nb::cast<Index>(given[1]), nb::cast<Index>(given[2])};
  const Index lines = is_csc ? view.cols : view.rows;
  if (static_cast<Index>(offsets.size()) != lines + 1 || indices.size() != values.size()) {
    const auto text = nb::str("a sparse X with {} lines and {} values cannot have {} offsets and {} indices");
    throw nb::value_error(text.format(lines, values.size(), offsets.size(), indices.size()).c_str());
  }
  view.sparse = {values.data(),
                 offsets.data(),
                 indices.data(),
                 static_cast<Index>(values.size()),
                 is_csc ? Format::csc : Format::csr,
                 size_of_integers(offsets),
                 size_of_integers(indices)};
}

}  // namespace linreg::python
