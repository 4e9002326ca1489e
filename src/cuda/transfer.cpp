#include "cuda/transfer.hpp"

#include <optional>
#include <utility>

#include "base/parallel.hpp"
#include "cuda/kernels.hpp"

namespace linreg::cuda {
namespace {

/// One thread copies this many elements at a time.
constexpr Index kRun = 16384;

template <class T>
void copy_typed(const MatrixView& from, const OutputView& to, int threads) {
  const bool by_row = runs_along_rows(from);
  Index lines = by_row ? from.rows : from.cols;
  Index length = by_row ? from.cols : from.rows;
  const auto across = [&](const MatrixView& view) { return by_row ? view.row_stride : view.col_stride; };
  const auto along = [&](const MatrixView& view) { return by_row ? view.col_stride : view.row_stride; };
  const bool contiguous = along(from) == 1 && along(to) == 1;
  if (contiguous && across(from) == length && across(to) == length) length *= std::exchange(lines, 1);
  const Index runs = divide_up(length, kRun);
  const int parts = lines * length > 4 * kRun ? threads : 1;
  for_each_part(parts, [&](int part) {
    for (Index job = lines * runs * part / parts; job < lines * runs * (part + 1) / parts; ++job) {
      const Index line = job / runs;
      const Index run = job % runs;
      const T* const source = static_cast<const T*>(from.data) + line * across(from) + run * kRun * along(from);
      T* const target = static_cast<T*>(to.writable()) + line * across(to) + run * kRun * along(to);
      const Index count = std::min(kRun, length - run * kRun);
      if (contiguous) std::copy_n(source, count, target);
      for (Index i = 0; i < count && !contiguous; ++i) target[i * along(to)] = source[i * along(from)];
    }
  });
}

void copy_on_host(const MatrixView& from, const OutputView& to, int threads) {
  with_element_type(from.type, [&](auto type) { copy_typed<decltype(type)>(from, to, threads); });
}

/// Calls `visit` with matching tiles of the two views, and the bytes in a tile.
template <class F>
void for_each_tile(const MatrixView& from, const OutputView& to, const Workspace& workspace, F visit) {
  const Index most = std::min(workspace.tuning().transfer_tile, workspace.scratch_values() * Index{sizeof(double)}) /
                     size_of(from.type);
  const bool by_row = runs_along_rows(from.memory == Memory::host ? from : to);
  const Index length = std::min(most, by_row ? from.cols : from.rows);
  const Index height = by_row ? most / length : length;
  const Index width = by_row ? length : most / length;
  for (Index top = 0; top < from.rows; top += height) {
    for (Index left = 0; left < from.cols; left += width) {
      const Index rows = std::min(height, from.rows - top);
      const Index cols = std::min(width, from.cols - left);
      visit(from.slice_rows(top, rows).slice_cols(left, cols), to.slice_rows(top, rows).slice_cols(left, cols),
            rows * cols * size_of(from.type));
    }
  }
}

}  // namespace

Transfer::Side& Transfer::turn() {
  Side& side = sides_[current_ ^= 1];
  if (side.copied) {
    check(cudaEventSynchronize(side.copied.get()), "copying rows");
  } else {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
    side.copied.reset(event);
  }
  return side;
}

void Transfer::send(Side& side, void* to, const void* from, Index bytes, cudaMemcpyKind direction) {
  check(cudaMemcpyAsync(to, from, bytes, direction, workspace_.stream()), "copying rows");
  check(cudaEventRecord(side.copied.get(), workspace_.stream()), "copying rows");
}

void Transfer::upload(const MatrixView& from, const OutputView& to, int threads) {
  current_ = 0;  // So that a repeated call finds each side large enough.
  for_each_tile(from, to, workspace_, [&](const MatrixView& source, const OutputView& target, Index bytes) {
    Side& side = turn();
    void* const pinned = side.reserve(bytes);
    const OutputView packed = compact_like(source, pinned, Memory::host);
    copy_on_host(source, packed, threads);
    const bool same_layout = (packed.rows == 1 || packed.row_stride == target.row_stride) &&
                             (packed.cols == 1 || packed.col_stride == target.col_stride);
    if (same_layout) return send(side, target.writable(), pinned, bytes, cudaMemcpyHostToDevice);
    char* const bounce = workspace_.reserve<char>(Use::bounce, bytes);
    send(side, bounce, pinned, bytes, cudaMemcpyHostToDevice);
    convert(workspace_, compact_like(source, bounce, Memory::device), target);
  });
}

void Transfer::download(const MatrixView& from, const OutputView& to, int threads) {
  std::optional<OutputView> arriving;  // Where the tile in the other side's buffer belongs.
  const auto deliver = [&] {
    const Side& side = turn();
    if (arriving) copy_on_host(compact_like(*arriving, side.pinned.data.get(), Memory::host), *arriving, threads);
  };
  current_ = 0;
  deliver();
  for_each_tile(from, to, workspace_, [&](const MatrixView& source, const OutputView& target, Index bytes) {
    Side& side = sides_[current_];
    char* const bounce = workspace_.reserve<char>(Use::bounce, bytes);
    convert(workspace_, source, compact_like(target, bounce, Memory::device));
    send(side, side.reserve(bytes), bounce, bytes, cudaMemcpyDeviceToHost);
    deliver();
    arriving = target;
  });
  deliver();
}

}  // namespace linreg::cuda
