// Runs the unified kernels on the host.
#include <Eigen/Core>

#include "backend/unified_kernel.hpp"
#include "base/parallel.hpp"
#include "cpu/passes.hpp"
#include "cpu/sorting_network.hpp"

namespace linreg::cpu {
namespace {

/// A thread repays waking it from about this many elements.
constexpr Index kElementsPerThread = Index{1} << 16;
/// Elements are visited in squares of this side, so that a transposed operand stays in the first cache too.
constexpr Index kTileSide = 64;

// The commonest cases of the commonest kernels run along whole columns, which the compiler can vectorise.

template <class Kernel>
bool run_contiguous(const Kernel& /*kernel*/, Index /*first*/, Index /*end*/) {
  return false;
}

bool run_contiguous(const unified::Fill& fill, Index first, Index end) {
  if (fill.out.row_stride != 1) return false;
  for (Index j = first; j < end; ++j) {
    std::fill_n(&fill.out(0, j), fill.out.rows, fill.off_diagonal);
    if (j < fill.out.rows) fill(j, j);
  }
  return true;
}

/// In the order of multiplication that Gather and Scatter have.
void scale_column(const MatrixRef& from, double* out, const MatrixRef& row_factors, double factor) {
  const double* const factors = row_factors.data;
  const double* const in = from.data;
  const Index count = from.rows;
  const Index step = from.row_stride;
  for (Index i = 0; i < count && factors == nullptr; ++i) out[i] = in[i * step] * factor;
  for (Index i = 0; i < count && factors != nullptr; ++i) out[i] = factors[i] * in[i * step] * factor;
}

template <class Kernel>
requires std::is_same_v<Kernel, unified::Gather> || std::is_same_v<Kernel, unified::Scatter>
bool run_contiguous(const Kernel& copy, Index first, Index end) {
  if (copy.out.row_stride != 1 || copy.rows.indices.data != nullptr) return false;
  constexpr bool kGathers = std::is_same_v<Kernel, unified::Gather>;
  for (Index j = first; j < end; ++j) {
    scale_column(copy.in.block(0, kGathers ? copy.cols.index(j) : j, copy.domain().rows, 1),
                 &copy.out(0, kGathers ? j : copy.cols.index(j)), copy.rows.factors, copy.cols.factor(j));
  }
  return true;
}

/// A square of the Gram matrix is symmetric, so only the triangle that lies along the columns of the sums is computed.
bool run_contiguous(const unified::CentredGram& gram, Index first, Index end) {
  const double* const factors = gram.rows.factors.data;
  const bool is_square = gram.first_col == 0 && gram.out.rows == gram.out.cols && factors == gram.cols.factors.data;
  if (!is_square || gram.rows.indices.data != nullptr || gram.cols.indices.data != nullptr) return false;
  const Index order = gram.out.rows;
  const double* const totals = &gram.sums(1, 0);
  for (Index left = first; left < end; left += kTileSide) {
    const Index right = std::min(end, left + kTileSide);
    for (Index j = left; j < right; ++j) {
      const double* const sums = &gram.sums(1, 1 + j);
      const double offset = gram.offsets[1 + j];
      const double factor = gram.cols.factor(j);
      double* const out = &gram.out(0, j);
      for (Index i = j; i < order; ++i) out[i] = (sums[i] - offset * totals[i]) * (factors ? factors[i] * factor : 1);
    }
    for (Index i = left; i < order; ++i) {
      for (Index j = left; j < std::min(i, right); ++j) gram.out(j, i) = gram.out(i, j);
    }
  }
  return true;
}

/// Several columns go through one sorting network, which has no branches to mispredict.
bool run_contiguous(const unified::Medians& medians, Index /*first*/, Index /*end*/) {
  constexpr Index kWidth = 8;
  const MatrixRef& sample = medians.sample;
  if (sample.cols <= kWidth / 2) return false;
  double heaviest = 0;
  for (Index i = 0; i < sample.rows; ++i) heaviest = std::max(heaviest, sample(i, 0));
  std::array<int, unified::kMedianRows> places{};  // Rows without a say go to the last.
  int count = 0;
  for (Index i = 0; i < sample.rows; ++i)
    places[i] = sample(i, 0) > unified::Medians::kLightestShare * heaviest ? count++ : unified::kMedianRows;

  using Values = Eigen::Array<double, kWidth, 1>;
  std::array<Values, unified::kMedianRows + 1> values;
  values[0].setZero();
  medians.out[0] = 0;
  for (Index left = 1; left < sample.cols; left += kWidth) {
    Values zero_if_finite = Values::Zero();
    for (Index i = 0; i < sample.rows; ++i) {
      Values& row = values[places[i]];
      for (Index j = 0; j < kWidth; ++j) row[j] = sample(i, std::min(left + j, sample.cols - 1));
      zero_if_finite += 0 * row;
    }
    for_each_exchange(count, [&](int low, int high) {
      const Values least = values[low].min(values[high]);
      values[high] = values[high].max(values[low]);
      values[low] = least;
    });
    for (Index j = 0; j < std::min(kWidth, sample.cols - left); ++j)
      medians.out[left + j] = zero_if_finite[j] == 0 ? values[count / 2][j] : 0;
  }
  return true;
}

/// The kernel is a copy, which no store can change, so the loops need not read it again.
template <class Kernel>
void run_columns(const Kernel kernel, Index first, Index end) {
  if constexpr (Elementwise<Kernel>) {
    if (kernel.domain().empty() || run_contiguous(kernel, first, end)) return;
    const Index rows = kernel.domain().rows;
    for (Index left = first; left < end; left += kTileSide) {
      for (Index top = 0; top < rows; top += kTileSide) {
        const Index bottom = std::min(rows, top + kTileSide);
        for (Index j = left; j < std::min(end, left + kTileSide); ++j) {
          for (Index i = top; i < bottom; ++i) kernel(i, j);
        }
      }
    }
  } else {
    for (Index j = first; j < end; ++j) kernel(j, unified::OneLane());
  }
}

}  // namespace

void run(const UnifiedKernel& any, int threads) {
  std::visit(
      [&](const auto& kernel) {
        const MatrixRef domain = kernel.domain();
        const Index parts = std::min<Index>({domain.size() / kElementsPerThread, domain.cols, threads});
        if (parts <= 1) return run_columns(kernel, 0, domain.cols);
        for_each_part(static_cast<int>(parts), [&](int part) {
          run_columns(kernel, domain.cols * part / parts, domain.cols * (part + 1) / parts);
        });
      },
      any);
}

}  // namespace linreg::cpu
