// The gradient and predictions of a sparse X, which is read in place and once. They are bound by the loads and stores
// at its indices.
#include <utility>

#include "cpu/prefetch.hpp"
#include "cpu/sparse_passes.hpp"

namespace linreg::cpu {
namespace {

/// A block of rows has about this many entries for each column. That repays carrying the running sums of CSR into
/// their totals, and gives the columns of CSC runs of several cache lines.
constexpr Index kEntriesForColumn = 64;
/// The branches at the lines' ends keep the processor from reading ahead by itself. This saved a fifth of a pass.
constexpr Index kBytesAhead = 2048;
/// The fitted values of this many rows stay in the second cache, so a block of CSC has no fewer.
constexpr Index kLeastRowsOfColumns = Index{1} << 16;

template <Index Elements>
using FixedStride = std::integral_constant<Index, Elements>;

/// The entries of a line or of a run, and a column whose elements their indices choose. A fixed stride saves each entry
/// a multiplication.
template <class Value, class Place, class Stride>
struct Indexed {
  const Value* values;
  const Place* indices;
  Index base;
  Stride stride;

  [[nodiscard]] double* place(double* column, Index entry) const {
    return column + (indices[entry] * Index{stride} - base * stride);
  }

  /// Four sums hide the latency of addition.
  [[nodiscard, gnu::always_inline]] double dot(Index from, Index to, double* column) const {
    std::array<double, 4> sums{};
    for (; from + 4 <= to; from += 4) {
      prefetch(address_of(values + from) + kBytesAhead);
      prefetch(address_of(indices + from) + kBytesAhead);
      for (int i = 0; i < 4; ++i) sums[i] += values[from + i] * *place(column, from + i);
    }
    for (; from < to; ++from) sums[0] += values[from] * *place(column, from);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  [[gnu::always_inline]] void axpy(double factor, Index from, Index to, double* column) const {
    for (; from + 4 <= to; from += 4) {
      std::array<double*, 4> places{};
      for (int i = 0; i < 4; ++i) places[i] = place(column, from + i);
      for (int i = 0; i < 4; ++i) *places[i] += factor * values[from + i];
    }
    for (; from < to; ++from) *place(column, from) += factor * values[from];
  }
};

/// In these two, `c` has the intercepts in its first row, and `products` has its layout or is empty.
template <class Value, class Place, class Stride, class Multiplier>
[[gnu::noinline]] void multiply_rows(const Lines x, const Value* values, const Place* indices, Stride stride,
                                     Range block, const MatrixRef c, const MatrixRef products, Multiplier multiplier) {
  const Indexed<Value, Place, Stride> line{values, indices, x.base - 1, stride};
  for (Index row = block.first; row < block.first + block.count; ++row) {
    const Index from = x.start(row);
    const Index to = x.start(row + 1);
    for (Index t = 0; t < c.cols; ++t) {
      const double u = multiplier(row, t, c(0, t) + line.dot(from, to, &c(0, t)));
      if (u != 0 && products.data != nullptr) line.axpy(u, from, to, &products(0, t));
    }
  }
}

template <class Value, class Place, class Multiplier>
[[gnu::noinline]] void multiply_columns(const ColumnRuns& runs, Index base, const Value* values, const Place* indices,
                                        Range block, const MatrixRef c, const MatrixRef products,
                                        Multiplier multiplier) {
  const Indexed<Value, Place, FixedStride<1>> run{values, indices, base + block.first, {}};
  for (Index t = 0; t < c.cols; ++t) {
    std::vector<double> u(block.count);
    for (Index j = 1; j < c.rows; ++j) run.axpy(c(j, t), runs.from[j - 1], runs.to[j - 1], u.data());
    for (Index i = 0; i < block.count; ++i) u[i] = multiplier(block.first + i, t, c(0, t) + u[i]);
    for (Index j = 1; j < products.rows; ++j) {
      double sum = run.dot(runs.from[j - 1], runs.to[j - 1], u.data());
      if (std::isnan(sum)) {  // It may come from a row that is left out.
        sum = 0;
        for (Index entry = runs.from[j - 1]; entry < runs.to[j - 1]; ++entry) {
          if (const double factor = *run.place(u.data(), entry); factor != 0) sum += factor * values[entry];
        }
      }
      products(j, t) += sum;
    }
  }
}

/// For each row of a share and each target, it finds [1 x] c, and passes it to `multiplier(row, target, fitted)`. If
/// there are `products`, it adds the row times that multiplier to them, and calls `carry` after each block of rows.
template <class Multiplier, class Carry>
void multiply(const SparseLines& sparse, Range share, const MatrixRef& c, const MatrixRef& products,
              Multiplier multiplier, Carry carry) {
  const Lines x(sparse.view());
  const Index least = x.format == Format::csc ? kLeastRowsOfColumns : 1;
  const Index height =
      divide_up(share.count, std::max(Index{1}, share.count / std::max(least, sparse.rows_with(kEntriesForColumn))));
  std::optional<ColumnRuns> runs;
  if (x.format == Format::csc) runs.emplace(x, share.first);
  for (Index top = share.first, end = share.first + share.count; top < end; top += height) {
    poll_interrupt();
    const Index bottom = std::min(end, top + height);
    if (runs) runs->advance(bottom);
    with_arrays(x, [&](const auto* values, const auto* indices) {
      const Range block{top, bottom - top};
      if (runs) return multiply_columns(*runs, x.base, values, indices, block, c, products, multiplier);
      if (c.row_stride == 2) return multiply_rows(x, values, indices, FixedStride<2>{}, block, c, products, multiplier);
      multiply_rows(x, values, indices, c.row_stride, block, c, products, multiplier);
    });
    carry();
  }
}

std::vector<DoubleDouble> sum_gradient(const SparseLines& x, Range share, const Rows& rows, const MatrixRef& given) {
  const Index p = given.rows;
  const Index k = given.cols;
  // A column's coefficients and running sums are neighbours, so that the scatter finds the cache lines of the gather.
  std::vector<double> table(2 * p * k);
  const MatrixRef c{table.data(), p, k, 2 * k, 1};
  const MatrixRef running{table.data() + k, p, k, 2 * k, 1};
  for (Index t = 0; t < k; ++t) {
    for (Index j = 0; j < p; ++j) c(j, t) = given(j, t);
  }
  std::vector<DoubleDouble> totals((p + 2) * k);
  const auto weighted_residual = [rows, p, sums = totals.data()](Index row, Index t, double fitted) {
    const double s = rows.weighted() ? element(rows.weights, row, 0) : 1;
    if (rows.leaves_out(s)) return 0.0;
    const double r = fitted - (rows.y.cols > 0 ? element(rows.y, row, t) : 0);
    DoubleDouble* const own = sums + t * (p + 2);
    add(own[0], {s * r});
    add(own[p], {s < 0 ? kUnknown : s * r * r});
    add(own[p + 1], {s});
    return s * r;
  };
  multiply(x, share, c, running, weighted_residual, [&] {
    for (Index t = 0; t < k; ++t) {
      for (Index j = 1; j < p; ++j) add(totals[t * (p + 2) + j], {std::exchange(running(j, t), 0)});
    }
  });
  return totals;
}

}  // namespace

std::vector<double> gradient(const SparseLines& x, const Rows& rows, const MatrixRef& coefficients) {
  const auto parts = x.map_shares(4 * static_cast<double>(coefficients.rows),
                                  [&](Range share) { return sum_gradient(x, share, rows, coefficients); });
  std::vector<double> sums(parts[0].size());
  for (const std::vector<DoubleDouble>& part : parts) {
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += rounded(part[i]);
  }
  return sums;
}

bool predict(const SparseLines& x, const MatrixRef& coefficients, const OutputView& out) {
  return std::ranges::max(x.map_shares(0, [&](Range share) {
           Index not_finite = 0;
           const auto write = [&](Index row, Index t, double fitted) {
             not_finite += store(out, row, t, fitted) ? 0 : 1;
             return 0.0;
           };
           multiply(x, share, coefficients, {}, write, [] {});
           return not_finite;
         })) == 0;
}

}  // namespace linreg::cpu
