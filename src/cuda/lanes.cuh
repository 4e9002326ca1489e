// A thread's place in the grid, and what the lanes of a warp do together.
#pragma once

#include <limits>

#include "base/views.hpp"
#include "cuda/kernels.hpp"

namespace linreg::cuda {

inline constexpr unsigned kAllLanes = ~0U;
/// In the kernels that give each thread a row, it takes this many columns.
inline constexpr int kWalk = 16;

__device__ inline int thread_index() { return static_cast<int>(threadIdx.x); }
__device__ inline int lane_index() { return thread_index() % 32; }
__device__ inline int warp_index() { return thread_index() / 32; }
__device__ inline Index block_index() { return blockIdx.x; }
__device__ inline Index block_count() { return gridDim.x; }
__device__ inline Index grid_index() { return block_index() * kThreads + thread_index(); }

template <class T>
__device__ inline T lesser(T a, T b) {
  return b < a ? b : a;
}

/// A negative weight must spoil the sums, so that the core looks for it.
__device__ inline double spoil_if_negative(double weight) {
  return weight < 0 ? std::numeric_limits<double>::quiet_NaN() : weight;
}

__device__ inline void append(const RowList& list, Index row) {
  const Bits place = atomicAdd(list.data, Bits{1});
  if (place < static_cast<Bits>(list.most)) list.data[1 + place] = row;
}

/// Column j of [s X Y].
__device__ inline double cell(const Rows& rows, Index row, Index j) {
  if (j == 0) return rows.weighted() ? element(rows.weights, row, 0) : 1.0;
  return j < rows.predictors() ? element(rows.x, row, j - 1) : element(rows.y, row, j - rows.predictors());
}

/// One column of a view. Converting a value waits for its load, so `load` leaves the bits as they are,
/// and `widen` converts them once all of a thread's loads are in flight. Small types do wait.
template <bool TakesSmallTypes>
class ColumnReader {
 public:
  /// A view with no columns gives a column that is absent.
  __device__ ColumnReader(const MatrixView& view, Index col)
      : type_(view.cols > 0 ? view.type : ElementType::f64),
        data_(view.cols > 0 ? static_cast<const char*>(view.data) + col * view.col_stride * size_of(type_) : nullptr),
        stride_(view.row_stride) {}

  /// Element u comes from row `row_of(u)`, or is `absent`.
  template <int Count, class RowOf>
  __device__ __forceinline__ void load(RowOf row_of, double absent, Bits (&bits)[Count]) const {
    if (data_ == nullptr) {
#pragma unroll
      for (int u = 0; u < Count; ++u) bits[u] = __double_as_longlong(absent);
    } else if (TakesSmallTypes && is_small_type(type_)) {
#pragma unroll
      for (int u = 0; u < Count; ++u) bits[u] = __float_as_uint(small_element(data_, type_, row_of(u) * stride_));
    } else if (type_ != ElementType::f64) {
#pragma unroll
      for (int u = 0; u < Count; ++u)
        bits[u] = __float_as_uint(reinterpret_cast<const float*>(data_)[row_of(u) * stride_]);
    } else {
#pragma unroll
      for (int u = 0; u < Count; ++u)
        bits[u] = __double_as_longlong(reinterpret_cast<const double*>(data_)[row_of(u) * stride_]);
    }
  }

  [[nodiscard]] __device__ double widen(Bits bits) const {
    return type_ != ElementType::f64 ? __uint_as_float(static_cast<unsigned>(bits))
                                     : __longlong_as_double(static_cast<long long>(bits));
  }

 private:
  ElementType type_;
  const char* data_;
  Index stride_;
};
using Column = ColumnReader<true>;
using FloatColumn = ColumnReader<false>;

/// Moves a running sum into its total in memory, and returns the rounding error, from which to go on summing.
__device__ inline double carry(double& total, double running) {
  const DoubleDouble sum = two_sum(total, running);
  total = sum.high;
  return sum.low;
}

__device__ inline double from_lane_across(double value, int step) { return __shfl_xor_sync(kAllLanes, value, step); }
__device__ inline DoubleDouble from_lane_across(DoubleDouble value, int step) {
  return {from_lane_across(value.high, step), from_lane_across(value.low, step)};
}

/// The sum over the lanes whose numbers differ only in the bits from `from` up to `to`, both powers of two.
template <class T>
__device__ inline T sum_lanes(T value, int from = 1, int to = 32) {
  for (int step = from; step < to; step *= 2) value += from_lane_across(value, step);
  return value;
}

/// How many lanes should share each of `size` sums of `count` terms. Few sums need the lanes to keep the GPU busy;
/// many are better read side by side.
constexpr int lanes_for_each_sum(Index count, Index size) { return count >= 16 && size < 32768 ? 32 : 1; }

/// The compensated sum of the first value of each partial result, which `lanes` neighbouring lanes share.
__device__ inline DoubleDouble sum_partials(const Partials& partials, int lanes) {
  DoubleDouble sum;
#pragma unroll 4
  for (Index part = thread_index() % lanes; part < partials.count; part += lanes) {
    sum += DoubleDouble{partials.data[part * partials.size]};
  }
  return sum_lanes(sum, 1, lanes);
}

/// C (16 x 8) += A (16 x 4) * B (4 x 8). With g = lane / 4 and t = lane % 4, a lane holds
/// a0 = A[g][t], a1 = A[g + 8][t], b = B[t][g] and c[i] = C[g + 8 * (i / 2)][2 * t + i % 2].
__device__ inline void mma_by_shuffles(double (&c)[4], double a0, double a1, double b) {
  const int g = lane_index() / 4;
  const int t = lane_index() % 4;
#pragma unroll 1
  for (int k = 0; k < 4; ++k) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const double left = __shfl_sync(kAllLanes, i < 2 ? a0 : a1, 4 * g + k);
      c[i] = fma(left, __shfl_sync(kAllLanes, b, 4 * (2 * t + i % 2) + k), c[i]);
    }
  }
}

}  // namespace linreg::cuda
