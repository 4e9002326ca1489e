// Copies of chosen rows.
#include "base/parallel.hpp"
#include "cpu/passes.hpp"
#include "cpu/prefetch.hpp"

namespace linreg::cpu {
namespace {

void gather_view(const MatrixView& from, const Index* chosen, const MatrixView& to) {
  if (to.cols == 0) return;
  with_element_type(from.type, [&](auto type) {
    using T = decltype(type);
    const T* const in = static_cast<const T*>(from.data);
    T* const out = const_cast<T*>(static_cast<const T*>(to.data));
    const auto later = [&](Index i, Index by) {
      return address_of(in + chosen[std::min(i + by, to.rows - 1)] * from.row_stride);
    };
    if (runs_along_rows(to)) {
      const Index bytes = from.col_stride == 1 ? std::min<Index>(bytes_per_row(from), 512) : 0;
      for (Index i = 0; i < to.rows; ++i) {
        for (Index at = 0; at < bytes + kLineBytes - 1; at += kLineBytes) prefetch(later(i, 12) + at);
        const T* const row = in + chosen[i] * from.row_stride;
        for (Index j = 0; j < to.cols; ++j) out[i * to.row_stride + j] = row[j * from.col_stride];
      }
      return;
    }
    for (Index j = 0; j < to.cols; ++j) {
      for (Index i = 0; i < to.rows; ++i) {
        prefetch(later(i, 48) + j * from.col_stride * Index{sizeof(T)});
        out[i + j * to.col_stride] = in[chosen[i] * from.row_stride + j * from.col_stride];
      }
    }
  });
}

}  // namespace

RowsCopy gather(const Rows& rows, std::span<const Index> chosen, int threads) {
  std::shared_ptr<void> storage;
  const Rows copy = compact_rows(rows, std::ssize(chosen), Memory::host, [&](Index bytes) {
    return (storage = allocate(bytes / Index{sizeof(double)})).get();
  });
  map_shares(copy, useful_threads(copy, 2, threads), [&](const Rows& share, Index first) {
    for (const auto view : kViews) gather_view(rows.*view, chosen.data() + first, share.*view);
    return 0;
  });
  return {copy, std::move(storage)};
}

void sample(const MatrixView& view, std::span<const Index> chosen, const MatrixRef& to, int threads) {
  const Rows shape = Rows::of_shape(to.cols, to.rows, 0);  // Threads share the columns.
  map_shares(shape, useful_threads(shape, 1, threads), [&](const Rows& share, Index first) {
    with_element_type(view.type, [&](auto type) {
      constexpr Index kTogether = 16;  // Columns that share cache lines, if the view is row-major.
      constexpr Index kRowsAhead = 16;
      const auto* const values = static_cast<const decltype(type)*>(view.data);
      for (Index left = first, end = first + share.count(); left < end; left += kTogether) {
        const MatrixRef out = to.columns(left, std::min(kTogether, end - left));
        for (Index i = 0; i < out.rows; ++i) {
          const auto* const row = values + chosen[i] * view.row_stride + left * view.col_stride;
          const auto later = address_of(values + chosen[std::min(i + kRowsAhead, out.rows - 1)] * view.row_stride +
                                        left * view.col_stride);
          for (Index at = 0; at <= kTogether * Index{sizeof(type)}; at += kLineBytes) prefetch(later + at);
          for (Index j = 0; j < out.cols; ++j) out(i, j) = row[j * view.col_stride];
        }
      }
    });
    return 0;
  });
}

}  // namespace linreg::cpu
