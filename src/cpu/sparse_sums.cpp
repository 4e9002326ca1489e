// The passes over a sparse X that sum in double-double arithmetic: the Gram matrix, its factor, and the compensated
// gradient and row test. They are compiled for each instruction set, for its fused multiply-add.
#include <numeric>
#include <utility>

#include "cpu/passes.hpp"
#include "cpu/prefetch.hpp"
#include "cpu/sparse_passes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sparse_sums.cpp"
#include <hwy/foreach_target.h>  // Must precede the -inl files.

#include "cpu/double_double-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {
namespace {

/// Multiples of its own diagonal that outweigh the rounding errors of a Gram matrix in double-double arithmetic. Their
/// roots, which they add to the factor's errors, are under `kFactorNoise`.
constexpr std::array kDiagonalShifts{1.6e-29, 1e-27};
/// The factorisation takes this many rows at a time, which stay in the second cache.
constexpr Index kFactorRows = 16;

/// Leaves the halves to overlap, so that a sum's next term waits for one addition only.
HWY_INLINE void add(DoubleDouble& total, DoubleDouble value) {
  const DoubleDouble sum = linreg::two_sum(total.high, value.high);
  total = {sum.high, total.low + (sum.low + value.low)};
}

/// Calls `visit(row, s, z)` for the rows of a share that count, with the entries of their rows of Z in the frame.
template <class Visit>
void for_each_framed_row(const SparseLines& x, Range share, const Rows& rows, const Frame& frame, Visit visit) {
  const Index p = rows.predictors();
  // Each row starts with the columns that have no zeros to skip: the ones, those that are shifted, and the targets.
  std::vector<Entry> filled{{0, 1}};
  for (Index j = 1; j < rows.columns(); ++j) {
    if (j >= p || frame.shift[j] != 0) filled.push_back({j, -frame.shift[j]});
  }
  const bool is_plain = std::ssize(filled) == 1 + rows.y.cols &&
                        std::all_of(&frame.scale[0], &frame.scale[p], [](double scale) { return scale == 1; });
  std::vector<Index> places(is_plain ? 0 : p);
  for (Index i = 1; i < std::ssize(filled) - rows.y.cols; ++i) places[filled[i].column] = i;
  std::vector<Entry> z;
  x.for_each_row(share, [&](Index row, std::span<const Entry> entries) {
    const double s = rows.weighted() ? element(rows.weights, row, 0) : 1;
    if (rows.leaves_out(s) || (s == 0 && frame.checked)) return;
    z.resize(std::max(z.size(), filled.size() + entries.size()));
    Entry* next = std::ranges::copy(filled, z.data()).out;
    for (Index t = 0; t < rows.y.cols; ++t) next[t - rows.y.cols].value += element(rows.y, row, t) * frame.scale[p + t];
    for (const auto [column, value] : entries) {
      const Index j = 1 + column;
      if (is_plain) {
        *next++ = {j, value};
      } else if (places[j] == 0) {
        *next++ = {j, value * frame.scale[j]};
      } else {
        z[places[j]].value += value * frame.scale[j];
      }
    }
    visit(row, s * frame.weight_scale, std::span(z.data(), next));
  });
}

/// Sums that start at zero, on huge pages if they are many.
struct Sums {
  explicit Sums(Index size = 0) : count(size), storage(allocate(2 * size)) { std::fill_n(storage.get(), 2 * size, 0); }

  [[nodiscard]] DoubleDouble* data() const { return reinterpret_cast<DoubleDouble*>(storage.get()); }

  Index count;
  std::shared_ptr<double[]> storage;
};

/// Each thread calls `add_share(share, sums)` with sums of its own, for about so many `steps` in all.
template <class AddShare>
Sums sum_rows(const SparseLines& x, Index count, double steps, AddShare add_share) {
  const auto parts = x.map_shares({0, x.view().rows}, steps, 8 * static_cast<double>(count), [&](Range share) {
    Sums sums(count);
    add_share(share, sums.data());
    return sums;
  });
  const Index adders = std::ssize(parts);
  for_each_part(static_cast<int>(adders), [&](int adder) {
    for (Index part = 1; part < adders; ++part) {
      for (Index i = count * adder / adders; i < count * (adder + 1) / adders; ++i)
        parts[0].data()[i] += parts[part].data()[i];
    }
  });
  return parts[0];
}

double steps_of(const SparseLines& x, const Rows& rows) {
  return static_cast<double>(x.entries() + rows.count() * (1 + rows.y.cols));
}

/// Where row i starts, in a lower triangle that is packed by rows.
constexpr Index row_start(Index i) { return i * (i + 1) / 2; }

/// Adds the outer products of rows to a packed triangle. In the order of the rows, each product would miss the cache.
/// So a block of rows is sorted by column, and the triangle is updated a row at a time (Gustavson, 1978). Which cells
/// have long sums is not known, so all are compensated. If `Exact`, so are the products.
template <bool Exact>
class OuterProducts {
 public:
  OuterProducts(Index order, DoubleDouble* triangle)
      : triangle_(triangle), block_(std::max(kLeastBlock, order * order / kCellsForEntry)), columns_(order) {}

  void add_row(double factor, std::span<const Entry> z) {
    for (const auto [column, value] : z) {
      std::vector<Value>& values = columns_[column];
      prefetch(address_of(values.data() + values.size()) + kLineBytes);
      values.push_back({used_, factor * value});
    }
    starts_.push_back(used_);
    used_ += 1 + std::ssize(z);
    if (used_ >= block_) finish();
  }

  void finish() {
    if (used_ > room_) {
      room_ = used_ + used_ / 16;
      storage_ = allocate(room_ * Index{sizeof(Entry) / sizeof(double)});
      rows_ = reinterpret_cast<Entry*>(storage_.get());
    }
    for (const Index start : starts_) rows_[start].column = 0;
    for (Index j = 0; j < std::ssize(columns_); ++j) add_column(j);
    starts_.clear();
    used_ = 0;
  }

 private:
  /// A block has an entry for this many cells of the square, which repays reading the triangle.
  static constexpr Index kCellsForEntry = 8;
  static constexpr Index kLeastBlock = Index{1} << 13;
  /// It prefetches so many cache lines of the row that is so many entries ahead.
  static constexpr Index kLinesAhead = 3;
  static constexpr Index kEntriesAhead = 16;

  struct Value {
    Index row;  ///< Where the row starts in `rows_`.
    double value;
  };

  HWY_INLINE static void add_product(DoubleDouble& cell, double a, double b) {
    if constexpr (Exact) {
      cell += two_product(a, b);
    } else {
      const DoubleDouble sum = linreg::two_sum(cell.high, a * b);
      cell = {sum.high, cell.low + sum.low};
    }
  }

  HWY_INLINE void prefetch_row(const Value& value) const {
    for (Index line = 0; line < kLinesAhead; ++line) prefetch(address_of(rows_ + value.row) + line * kLineBytes);
  }

  void add_column(Index j) {
    const std::span<const Value> values = columns_[j];
    const Index size = std::ssize(values);
    DoubleDouble* const sums = triangle_ + row_start(j);
    Index fetched = address_of(sums + j + 1);  // The next row of the triangle, a few lines for each entry.
    const Index end = address_of(sums + 2 * (j + 1));
    for (Index i = 0; i < std::min(size, kEntriesAhead); ++i) prefetch_row(values[i]);
    for (Index i = 0; i < size; ++i) {
      prefetch(address_of(&values[i]) + 3 * kEntriesAhead * Index{sizeof(Value)});
      if (i + kEntriesAhead < size) prefetch_row(values[i + kEntriesAhead]);
      for (Index line = 0; line < 2 && fetched < end; ++line, fetched += kLineBytes) prefetch(fetched);
      const double own = values[i].value;
      Entry* const row = rows_ + values[i].row;
      const Index count = ++row->column;
      row[count] = {j, own};
      Index b = 1;
      for (; b + 3 <= count; b += 4) {
        const std::array four{row[b], row[b + 1], row[b + 2], row[b + 3]};
        LINREG_UNROLL for (const Entry& other : four) add_product(sums[other.column], own, other.value);
      }
      for (; b <= count; ++b) add_product(sums[row[b].column], own, row[b].value);
    }
    columns_[j].clear();
  }

  DoubleDouble* triangle_;
  Index block_;
  std::vector<std::vector<Value>> columns_;
  /// Each row has a count, and then that many entries: those of the columns that have been added.
  Entry* rows_ = nullptr;
  std::shared_ptr<double[]> storage_;
  std::vector<Index> starts_;
  Index used_ = 0, room_ = 0;
};

/// The lower triangle of Z^T S Z.
template <bool Exact>
Sums sum_triangle(const SparseLines& x, const Rows& rows, const Frame& frame) {
  const double steps = std::pow(steps_of(x, rows), 2) / static_cast<double>(2 * rows.count());
  return sum_rows(x, row_start(rows.columns()), steps, [&](Range share, DoubleDouble* sums) {
    OuterProducts<Exact> products(rows.columns(), sums);
    for_each_framed_row(x, share, rows, frame,
                        [&](Index /*row*/, double s, std::span<Entry> z) { products.add_row(std::sqrt(s), z); });
    products.finish();
  });
}

/// The lower triangular Cholesky factor L in double-double arithmetic, by rows. Rounded to f64, it is as accurate as
/// the factor of a QR factorisation (Yamazaki, Tomov and Dongarra, 2015).
class PreciseCholesky {
 public:
  PreciseCholesky(const Sums& gram, Index order, double shift)
      : gram_(gram.data()),
        order_(order),
        shift_(shift),
        stride_(round_up(order, kLanes)),
        rows_(2 * order * stride_) {}

  /// Returns false if a pivot is not positive. That of a column of zeros may be zero.
  bool run(int threads) {
    const Index height = kFactorRows * threads;
    for (Index top = 0; top < order_; top += height) {
      const Index bottom = std::min(order_, top + height);
      for_each_part(top == 0 ? 1 : threads, [&](int part) {
        const Index first = top + part * kFactorRows;
        for (Index j = 0; j < top; ++j) {
          for (Index i = first; i < std::min(bottom, first + kFactorRows); ++i) eliminate(i, j);
        }
      });
      for (Index i = top; i < bottom; ++i) {
        for (Index j = top; j < i; ++j) eliminate(i, j);
        const DoubleDouble own = gram_[row_start(i) + i];
        if (own.high == 0) continue;
        const DoubleDouble square = own + DoubleDouble{shift_ * own.high} - dot(i, i);
        if (!(square.high > 0)) return false;
        const double root = std::sqrt(square.high);
        set(i, i, {root, (square - two_product(root, root)).high / (2 * root)});
      }
    }
    return true;
  }

  [[nodiscard]] DoubleDouble at(Index i, Index j) const {
    return {rows_[2 * i * stride_ + j], rows_[(2 * i + 1) * stride_ + j]};
  }

 private:
  void set(Index i, Index j, DoubleDouble value) {
    const DoubleDouble apart = linreg::two_sum(value.high, value.low);
    rows_[2 * i * stride_ + j] = apart.high;
    rows_[(2 * i + 1) * stride_ + j] = apart.low;
  }

  /// Of rows i and j, before column j. From there on, row i still has zeros.
  [[nodiscard]] DoubleDouble dot(Index i, Index j) const {
    const auto load = [&](Index row, Index col) {
      const double* const high = &rows_[2 * row * stride_ + col];
      return DoubleDoubles{hn::LoadU(kTag, high), hn::LoadU(kTag, high + stride_)};
    };
    DoubleDoubles sum{hn::Zero(kTag), hn::Zero(kTag)};
    for (Index col = 0; col < j; col += kLanes) sum = plus(sum, times(load(i, col), load(j, col)));
    HWY_ALIGN double high[kLanes];
    HWY_ALIGN double low[kLanes];
    hn::Store(sum.high, kTag, high);
    hn::Store(sum.low, kTag, low);
    DoubleDouble total;
    for (int lane = 0; lane < kLanes; ++lane) add(total, {high[lane], low[lane]});
    return total;
  }

  void eliminate(Index i, Index j) {
    const DoubleDouble pivot = at(j, j);
    if (pivot.high == 0) return;
    const DoubleDouble rest = gram_[row_start(i) + j] - dot(i, j);
    const double quotient = rest.high / pivot.high;
    set(i, j, {quotient, (rest - pivot * quotient).high / pivot.high});
  }

  const DoubleDouble* gram_;
  Index order_;
  double shift_;
  Index stride_;
  std::vector<double> rows_;  // The high parts of each, and then the low ones.
};

/// The terms of some combinations in the order of their columns, so that a row's entries lead to those that they meet.
struct TermsByColumn {
  struct Term {
    DoubleDouble coefficient;
    Index combination, number;
  };

  TermsByColumn(const Combinations& residuals, Index columns) : starts(columns + 2), terms(residuals.columns.size()) {
    for (const Index column : residuals.columns) ++starts[column + 2];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (Index c = 0; c < residuals.count(); ++c) {
      for (Index term = residuals.starts[c]; term < residuals.starts[c + 1]; ++term)
        terms[starts[residuals.columns[term] + 1]++] = {residuals.coefficients[term], c, term};
    }
  }

  /// Calls `f(term, value)` for each term that a row has an entry for.
  template <class F>
  HWY_INLINE void meet(std::span<const Entry> z, F f) const {
    for (const auto [column, value] : z) {
      for (Index at = starts[column], end = starts[column + 1]; at < end; ++at) f(terms[at], value);
    }
  }

  std::vector<Index> starts;
  std::vector<Term> terms;
};

}  // namespace

void sparse_gram(const SparseLines& x, const Rows& rows, const Frame& frame, const MatrixRef& answer) {
  const Index m = rows.columns();
  const Index leading = answer.cols - 1;
  if (leading == 1) {
    const Sums sums = sum_rows(x, 2 * m, steps_of(x, rows), [&](Range share, DoubleDouble* both) {
      for_each_framed_row(x, share, rows, frame, [both](Index /*row*/, double s, std::span<Entry> z) {
        for (const auto [column, value] : z) {
          const double weighted = (s < 0 ? kUnknown : s) * value;
          add(both[2 * column], {weighted});
          add(both[2 * column + 1], {weighted * value});
        }
      });
    });
    for (Index i = 0; i < 2 * m; ++i) answer(i / 2, i % 2) = linreg::rounded(sums.data()[i]);
    return;
  }
  const Sums sums = sum_triangle<false>(x, rows, frame);
  for (Index i = 0; i < m; ++i) {
    const DoubleDouble* const row = sums.data() + row_start(i);
    for (Index j = 0; j < std::min(leading, i + 1); ++j) answer(i, j) = linreg::rounded(row[j]);
    answer(i, leading) = linreg::rounded(row[i]);
  }
}

bool sparse_factor(const SparseLines& x, const Rows& rows, const Frame& frame, const MatrixRef& r) {
  const Sums sums = sum_triangle<true>(x, rows, frame);
  for (const double shift : kDiagonalShifts) {
    PreciseCholesky lower(sums, r.rows, shift);
    if (!lower.run(x.threads())) continue;
    for (Index j = 0; j < r.cols; ++j) {
      for (Index i = 0; i < r.rows; ++i) r(i, j) = lower.at(j, i).high;
    }
    return true;
  }
  return false;
}

std::vector<DoubleDouble> sparse_exact_gradient(const SparseLines& x, const Rows& rows, const Frame& frame,
                                                const Combinations& residuals) {
  using Term = TermsByColumn::Term;
  const TermsByColumn terms(residuals, rows.columns());
  const Sums sums =
      sum_rows(x, std::ssize(terms.terms), 8 * steps_of(x, rows), [&](Range share, DoubleDouble* products) {
        std::vector<DoubleDouble> r(residuals.count());
        for_each_framed_row(x, share, rows, frame, [&](Index /*row*/, double s, std::span<Entry> z) {
          std::ranges::fill(r, DoubleDouble{});
          terms.meet(z, [&](const Term& term, double value) { add(r[term.combination], term.coefficient * value); });
          for (DoubleDouble& residual : r) residual = linreg::two_sum(residual.high, residual.low) * s;
          terms.meet(z,
                     [&](const Term& term, double value) { add(products[term.number], r[term.combination] * value); });
        });
      });
  std::vector<DoubleDouble> products(sums.count);
  std::transform(sums.data(), sums.data() + sums.count, products.begin(),
                 [](DoubleDouble sum) { return linreg::two_sum(sum.high, sum.low); });
  return products;
}

std::vector<WorstRow> sparse_worst_rows(const SparseLines& x, const Rows& rows, const Frame& frame,
                                        const Combinations& residuals, std::span<const double> allowances) {
  const TermsByColumn terms(residuals, rows.columns());
  const Index count = residuals.count();
  auto parts = x.map_shares(0, [&](Range share) {
    std::vector<WorstRow> worst(count);
    std::vector<DoubleDouble> r(count);
    std::vector<double> allowed(count);
    for_each_framed_row(x, share, rows, frame, [&](Index row, double /*s*/, std::span<Entry> z) {
      terms.meet(z, [&](const TermsByColumn::Term& term, double value) {
        add(r[term.combination], term.coefficient * value);
        allowed[term.combination] += allowances[term.number] * std::abs(value);
      });
      for (Index c = 0; c < count; ++c) {
        const double residual = std::abs(linreg::rounded(std::exchange(r[c], {})));
        if (const double most = std::exchange(allowed[c], 0); residual > most) worst[c].merge({residual / most, row});
      }
    });
    return worst;
  });
  for (const std::vector<WorstRow>& part : parts) {
    for (Index c = 0; c < count; ++c) parts[0][c].merge(part[c]);
  }
  return parts[0];
}

}  // namespace linreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace linreg::cpu {

HWY_EXPORT(sparse_gram);
HWY_EXPORT(sparse_factor);
HWY_EXPORT(sparse_exact_gradient);
HWY_EXPORT(sparse_worst_rows);

void gram(const SparseLines& x, const Rows& rows, const Frame& frame, const MatrixRef& answer) {
  HWY_DYNAMIC_DISPATCH(sparse_gram)(x, rows, frame, answer);
}

bool factor(const SparseLines& x, const Rows& rows, const Frame& frame, const MatrixRef& r) {
  return HWY_DYNAMIC_DISPATCH(sparse_factor)(x, rows, frame, r);
}

std::vector<DoubleDouble> exact_gradient(const SparseLines& x, const Rows& rows, const Frame& frame,
                                         const Combinations& residuals) {
  return HWY_DYNAMIC_DISPATCH(sparse_exact_gradient)(x, rows, frame, residuals);
}

std::vector<WorstRow> worst_rows(const SparseLines& x, const Rows& rows, const Frame& frame,
                                 const Combinations& residuals, std::span<const double> allowances) {
  return HWY_DYNAMIC_DISPATCH(sparse_worst_rows)(x, rows, frame, residuals, allowances);
}

}  // namespace linreg::cpu
#endif
