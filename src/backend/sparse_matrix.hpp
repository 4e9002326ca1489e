// A sparse X as a backend reads it, and what both backends know of its arrays.
#pragma once

#include <optional>

#include "backend/backend.hpp"
#include "base/errors.hpp"

namespace linreg {

/// A sparse X in a backend's memory, whose structure has been checked. Each pass means what it means in Backend, and
/// takes time in proportion to the entries. `rows` are all of X's, and give only y and the weights.
class SparseMatrix {
 public:
  virtual ~SparseMatrix() = default;

  [[nodiscard]] virtual Index entries() const = 0;
  /// As CSR, which may take a copy. It lasts as long as this does.
  virtual MatrixView by_rows() = 0;
  /// A CSR copy of the chosen rows, as the X of the result. `chosen` may also lie on the host.
  virtual RowsCopy gather(const Labels& chosen) = 0;
  /// Writes the chosen rows in full, or if none are chosen, as many as `to` has from `first` on.
  virtual void expand(const Labels& chosen, Index first, const MatrixRef& to) = 0;

  /// The frame has the shifts. The zeros of a column that has one are filled in, and those of no other.
  virtual DenseMatrix gram(const Rows& rows, const Frame& frame, Index leading) = 0;
  virtual DenseMatrix gradient(const Rows& rows, const MatrixRef& coefficients) = 0;
  virtual DenseMatrix exact_gradient(const Rows& rows, const Frame& frame, const Combinations& residuals) = 0;
  virtual bool predict(const MatrixRef& coefficients, const OutputView& out) = 0;
  virtual Scan scan(const Rows& rows) = 0;

  // A backend that is fast enough on expanded rows may leave these two to them, by giving nothing.

  /// R of the QR factorisation of S^1/2 Z, with errors of a few roundings of each column's length.
  virtual DenseMatrix factor(const Rows& /*rows*/, const Frame& /*frame*/) { return {}; }
  virtual std::optional<std::vector<WorstRow>> worst_rows(const Rows& /*rows*/, const Frame& /*frame*/,
                                                          const Combinations& /*residuals*/,
                                                          std::span<const double> /*allowances*/) {
    return std::nullopt;
  }
};

/// Reads a sparse view by its lines, which are the rows of CSR and the columns of CSC, in the memory of whoever asks.
struct Lines : SparseArrays {
  explicit Lines(const MatrixView& x)
      : SparseArrays(x.sparse),
        type(x.type),
        lines(format == Format::csr ? x.rows : x.cols),
        length(format == Format::csr ? x.cols : x.rows) {}

  ElementType type;
  Index lines, length;

  [[nodiscard]] LINREG_HOST_DEVICE Index given_offset(Index line) const { return integer(offsets, offset_size, line); }
  [[nodiscard]] LINREG_HOST_DEVICE Index given_index(Index entry) const { return integer(indices, index_size, entry); }
  /// Whether the line's entries lie inside the arrays.
  [[nodiscard]] LINREG_HOST_DEVICE bool is_inside(Index line) const {
    const Index from = given_offset(line);
    const Index to = given_offset(line + 1);
    return base <= from && from <= to && to <= count + base;
  }
  [[nodiscard]] LINREG_HOST_DEVICE bool is_index(Index given) const { return base <= given && given < length + base; }

  // These count from 0, and are for a structure that has been checked.

  [[nodiscard]] LINREG_HOST_DEVICE Index start(Index line) const { return given_offset(line) - base; }
  [[nodiscard]] LINREG_HOST_DEVICE Index index(Index entry) const { return given_index(entry) - base; }
  [[nodiscard]] LINREG_HOST_DEVICE double value(Index entry) const {
    return type == ElementType::f32 ? static_cast<const float*>(values)[entry]
                                    : static_cast<const double*>(values)[entry];
  }
  /// The values of a repeated index add up in their own type, as they do in a dense copy.
  [[nodiscard]] LINREG_HOST_DEVICE double add(double a, double b) const {
    return type == ElementType::f32 ? static_cast<float>(a) + static_cast<float>(b) : a + b;
  }

 private:
  LINREG_HOST_DEVICE static Index integer(const void* array, int size, Index at) {
    return size == sizeof(Index) ? static_cast<const Index*>(array)[at] : static_cast<const std::int32_t*>(array)[at];
  }
};

/// Names the first bad offset or index of lines in host memory, once a faster check has seen that there is one.
[[noreturn]] inline void report_bad_structure(const Lines& x) {
  constexpr auto kCode = ErrorCode::invalid_data;
  const int base = x.base;
  const std::string counting = join(" (counting from ", base, ")");
  const char* const kind = x.format == Format::csr ? "row " : "column ";
  for (Index line = 0; line <= x.lines; ++line) {
    const Index offset = x.given_offset(line);
    if (line > 0 && offset < x.given_offset(line - 1)) {
      fail(kCode, "the offsets of X go backwards at ", kind, line - 1 + base, counting, ": it starts at ",
           x.given_offset(line - 1), " and ends at ", offset);
    }
    if (offset < base || offset > x.count + base) {
      fail(kCode, "offset ", line + base, " of X", counting, " is ", offset, ", but with ", x.count,
           " entries it must be from ", base, " to ", x.count + base);
    }
  }
  for (Index line = 0; line < x.lines; ++line) {
    for (Index entry = x.start(line); entry < x.start(line + 1); ++entry) {
      if (x.is_index(x.given_index(entry))) continue;
      fail(kCode, "entry ", entry + base, " of X, in ", kind, line + base, counting, ", has the index ",
           x.given_index(entry), ", but it must be from ", base, " to ", x.length - 1 + base);
    }
  }
  fail(kCode, "the offsets or indices of X changed during the call");
}

/// An array of a sparse view as a column of elements of its size, for checks and copies.
inline MatrixView view_of_array(const void* data, Index size, Index count, Memory memory) {
  return {data, size == sizeof(float) ? ElementType::f32 : ElementType::f64, memory, count, count == 0 ? 0 : 1, 1, 1};
}

/// The values, the offsets and the indices.
inline std::array<MatrixView, 3> arrays_of(const MatrixView& view) {
  const Lines x(view);
  return {view_of_array(x.values, size_of(x.type), x.count, view.memory),
          view_of_array(x.offsets, x.offset_size, x.lines + 1, view.memory),
          view_of_array(x.indices, x.index_size, x.count, view.memory)};
}

}  // namespace linreg
