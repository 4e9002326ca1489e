// The compensated gradient and the row test of a sparse X. They are compiled for each instruction set, for its fused
// multiply-add.
#include <numeric>
#include <utility>

#include "cpu/prefetch.hpp"
#include "cpu/sparse_frames.hpp"
#include "cpu/sparse_passes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sparse_residuals.cpp"
#include <hwy/foreach_target.h>  // Must precede the -inl files.

#include "cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace linreg::cpu::HWY_NAMESPACE {
namespace {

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

std::vector<DoubleDouble> sparse_exact_gradient(const SparseLines& x, const Rows& rows, const Frame& frame,
                                                const Combinations& residuals) {
  using Term = TermsByColumn::Term;
  const TermsByColumn terms(residuals, rows.columns());
  const Sums sums =
      sum_rows(x, std::ssize(terms.terms), 8 * steps_of(x, rows), [&](Range share, DoubleDouble* products) {
        std::vector<DoubleDouble> r(residuals.count());
        for_each_framed_row(x, share, rows, frame, [&](Index /*row*/, double s, std::span<Entry> z) {
          for (const Entry& entry : z) {
            prefetch(address_of(terms.terms.data() + terms.starts[entry.column]));
            prefetch(address_of(products + terms.starts[entry.column]));
          }
          std::ranges::fill(r, DoubleDouble{});
          terms.meet(z, [&](const Term& term, double value) { add(r[term.combination], term.coefficient * value); });
          for (DoubleDouble& residual : r) residual = two_sum(residual.high, residual.low) * s;
          terms.meet(z, [&](const Term& term, double value) {
            add(products[&term - terms.terms.data()], r[term.combination] * value);
          });
        });
      });
  std::vector<DoubleDouble> products(sums.count);
  for (Index at = 0; at < sums.count; ++at)
    products[terms.terms[at].number] = two_sum(sums.data()[at].high, sums.data()[at].low);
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
        const double residual = std::abs(rounded(std::exchange(r[c], {})));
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

HWY_EXPORT(sparse_exact_gradient);
HWY_EXPORT(sparse_worst_rows);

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
