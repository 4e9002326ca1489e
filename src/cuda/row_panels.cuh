// Panels of rows in shared memory, for the kernels that go over each row several times. As in gram_panel.cuh, they
// arrive by asynchronous copies of single elements. Here each element is then widened, scaled and shifted in its place,
// so one kernel serves all types, layouts and frames.
#pragma once

#include "cuda/intrinsics.cuh"

namespace linreg::cuda {

/// A matrix in shared memory, which 32 bits can index.
struct SharedMatrix {
  double* data;
  int row_stride, col_stride;

  __device__ double& operator()(int i, int j) const { return data[i * row_stride + j * col_stride]; }
};

/// Strides of 4 more than a multiple of 8 keep 8 x 4 blocks free of bank conflicts, whichever way they are read.
constexpr int padded_stride(int extent) { return extent | 4; }

/// A panel holds `height` rows of [1 X], some targets, and zeros up to a multiple of 4 columns; then their weights.
/// It has the orientation of X.
struct PanelLayout {
  int height, targets, columns;
  bool by_row, y_by_row;

  [[nodiscard]] constexpr int values() const {
    return by_row ? height * padded_stride(columns) : columns * padded_stride(height);
  }
  [[nodiscard]] constexpr int size() const { return values() + height; }
  [[nodiscard]] constexpr int ring_size() const { return 2 * size(); }
};

/// The layout whose height is the first of `shortest`, twice that, and so on, to reach `wanted`; or else the tallest
/// whose ring fits in so many `bytes` with `beside(height)` other values; or nothing.
template <class Beside>
std::optional<PanelLayout> fit_panels(const Rows& rows, Index targets, int shortest, Index wanted, int bytes,
                                      Beside beside) {
  const Index room = bytes / Index{sizeof(double)};
  if (rows.predictors() + targets > room / shortest) return std::nullopt;
  PanelLayout layout{shortest, static_cast<int>(targets), static_cast<int>(round_up(rows.predictors() + targets, 4)),
                     runs_along_rows(rows.x), runs_along_rows(rows.y)};
  std::optional<PanelLayout> tallest;
  for (; layout.ring_size() + beside(layout.height) <= room; layout.height *= 2) {
    tallest = layout;
    if (layout.height >= wanted) break;
  }
  return tallest;
}

/// The first `count` rows of `z` are real. The rest hold anything, and have weight zero.
struct Panel {
  SharedMatrix z;
  double* weights;
  int count;
};

/// Two panels at the start of shared memory: one in use, and one on its way. All threads of a block make each call.
class PanelRing {
 public:
  /// The panels take the targets from `first_target` on. `first` are the rows that the first call of `turn` gives.
  __device__ PanelRing(const Rows& rows, const DeviceFrame& frame, const PanelLayout& layout, Index first_target,
                       Range first)
      : rows_(rows), frame_(frame), layout_(layout), first_target_(first_target) {
    for (int e = thread_index(); e < layout.ring_size(); e += kThreads) shared_memory()[e] = 0;
    __syncthreads();
    for (int e = thread_index(); e < 2 * layout.height; e += kThreads) panel(e % 2).z(e / 2, 0) = 1;
    start_copy(first);
  }

  /// Waits for the rows that are on their way, and for all threads to be done with the last panel. The `next` rows,
  /// which may be none, then start on their way to its place.
  __device__ Panel turn(Range next) {
    const Panel arrived = panel(side_);
    __pipeline_wait_prior(0);
    convert(arrived);
    __syncthreads();
    side_ ^= 1;
    start_copy(next);
    return arrived;
  }

  /// The shared memory that the ring leaves.
  [[nodiscard]] __device__ double* rest() const { return shared_memory() + layout_.ring_size(); }

 private:
  [[nodiscard]] __device__ Panel panel(int side) const {
    double* const data = &shared_memory()[Index{side} * layout_.size()];
    const int stride = padded_stride(layout_.by_row ? layout_.columns : layout_.height);
    return {{data, layout_.by_row ? stride : 1, layout_.by_row ? 1 : stride}, data + layout_.values(), count_};
  }

  /// Calls f(row, col) for this thread's elements of `cols` columns. Neighbouring threads take neighbouring elements.
  template <class F>
  __device__ __forceinline__ void for_own_elements(int cols, bool by_row, F f) const {
    const int width = by_row ? cols : layout_.height;
    const int lines = by_row ? count_ : cols;
    for (int fast = thread_index() % width, slow = thread_index() / width; slow < lines;) {
      if (by_row || fast < count_) f(by_row ? slow : fast, by_row ? fast : slow);
      fast += kThreads % width;
      slow += kThreads / width + (fast >= width ? 1 : 0);
      if (fast >= width) fast -= width;
    }
  }

  /// An f32 takes the low half of its place. Asynchronous copies have four bytes or more, so a small type is loaded.
  __device__ static void copy(const MatrixView& view, Index row, Index col, double& to) {
    const Index at = row * view.row_stride + col * view.col_stride;
    if (is_small_type(view.type)) {
      to = small_element(view.data, view.type, at);
    } else if (view.type == ElementType::f32) {
      __pipeline_memcpy_async(&to, static_cast<const float*>(view.data) + at, sizeof(float));
    } else {
      __pipeline_memcpy_async(&to, static_cast<const double*>(view.data) + at, sizeof(double));
    }
  }
  __device__ static double widen(const MatrixView& view, double copied) {
    return view.type == ElementType::f32 ? __uint_as_float(static_cast<unsigned>(__double_as_longlong(copied)))
                                         : copied;
  }

  __device__ __forceinline__ void start_copy(Range range) {
    count_ = static_cast<int>(range.count);
    const Panel to = panel(side_);
    const int d = static_cast<int>(rows_.x.cols);
    for_own_elements(d, layout_.by_row, [&](int i, int j) { copy(rows_.x, range.first + i, j, to.z(i, 1 + j)); });
    for_own_elements(layout_.targets, layout_.y_by_row,
                     [&](int i, int t) { copy(rows_.y, range.first + i, first_target_ + t, to.z(i, 1 + d + t)); });
    for (int i = thread_index(); rows_.weighted() && i < count_; i += kThreads) {
      copy(rows_.weights, range.first + i, 0, to.weights[i]);
    }
    __pipeline_commit();
  }

  /// Each thread converts what it copied, and so need not wait for the others.
  __device__ __forceinline__ void convert(const Panel& at) const {
    const int d = static_cast<int>(rows_.x.cols);
    const auto in_frame = [&](const MatrixView& view, Index column, double& value) {
      value = widen(view, value) * frame_.scale_of(column) - frame_.shift_of(column);
    };
    if (rows_.x.type == ElementType::f32 || frame_.scale != nullptr || frame_.shift != nullptr) {
      for_own_elements(d, layout_.by_row, [&](int i, int j) { in_frame(rows_.x, 1 + j, at.z(i, 1 + j)); });
    }
    for_own_elements(layout_.targets, layout_.y_by_row,
                     [&](int i, int t) { in_frame(rows_.y, 1 + d + first_target_ + t, at.z(i, 1 + d + t)); });
    for (int i = thread_index(); i < layout_.height; i += kThreads) {
      const double weight = i >= count_ ? 0 : rows_.weighted() ? widen(rows_.weights, at.weights[i]) : 1;
      at.weights[i] = weight * frame_.weight_scale;
    }
  }

  const Rows& rows_;
  const DeviceFrame& frame_;
  const PanelLayout& layout_;
  Index first_target_;
  int side_ = 0;   // Where the rows on their way go.
  int count_ = 0;  // How many they are.
};

/// The rows of a panel of this `height` from `top` on, but none from `end` on.
constexpr Range rows_from(Index top, Index height, Index end) {
  return {top, top >= end ? 0 : end - top < height ? end - top : height};
}

/// For each i under `count`, one thread calls finish(i, sum), with the sum of term(i, j) over the j under `terms`. As
/// many lanes share a sum as keep the block busy, in an order that depends on those two numbers alone.
template <class Term, class Finish>
__device__ __forceinline__ void for_each_sum(int count, int terms, Term term, Finish finish) {
  int shift = terms >= 16 ? 2 : 0;  // Four lanes to a sum read a panel without bank conflicts.
  while (shift < 5 && count << (shift + 1) <= kThreads && 1 << shift < terms) ++shift;
  const int lanes = 1 << shift;
  const int own = thread_index() & (lanes - 1);
  for (int first = 0; first < count; first += kThreads >> shift) {
    const int i = first + (thread_index() >> shift);
    decltype(term(0, 0)) sum{};
#pragma unroll 4
    for (int j = i < count ? own : terms; j < terms; j += lanes) sum += term(i, j);
    sum = sum_lanes(sum, 1, lanes);
    if (i < count && own == 0) finish(i, sum);
  }
}

}  // namespace linreg::cuda
