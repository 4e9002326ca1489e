// Demeaning, and sums by level with no atomics. A chunk of rows is staged in f64, CUB sorts its rows by level, and a
// thread sums one column over one level's rows within one segment of that order. Levels that reach into further
// segments leave carries there, which a second kernel adds in order. Bound by memory.
#include <bit>
#include <cub/device/device_radix_sort.cuh>

#include "cuda/cub_call.hpp"
#include "cuda/demean.hpp"
#include "cuda/lanes.cuh"

namespace linreg::cuda {
namespace {

/// The places of a segment. It bounds the work of a thread, however many rows a level has.
constexpr Index kSegment = 128;

/// Demeans rows as they are read.
struct Loader {
  Rows rows;
  MatrixRef columns;
  const LevelMeans* means;
  Index tables;

  [[nodiscard]] __device__ double operator()(Index row, Index j) const {
    DoubleDouble value = two_sum(cell(rows, row, 1 + j) * columns(j, 0), -columns(j, 1));
    for (Index t = 0; t < tables; ++t) value -= DoubleDouble{means[t].values[means[t].codes[row] * columns.rows + j]};
    return rounded(value) * columns(j, 2);
  }
};

Loader loader_of(Workspace& workspace, const Rows& rows, const Demeaning& demeaning) {
  const LevelMeans* const means =
      demeaning.means.empty() ? nullptr : workspace.upload<LevelMeans>(Use::terms, demeaning.means);
  return {rows, demeaning.columns, means, std::ssize(demeaning.means)};
}

/// A thread for each value.
__global__ void demean_kernel(Loader loader, Index first, MatrixRef out) {
  if (grid_index() < out.size())
    out.data[grid_index()] = loader(first + grid_index() / out.rows, grid_index() % out.rows);
}

/// For each staged row, what it is multiplied by: its weight, or with coefficients its weight times each residual.
__global__ void factors_kernel(Rows rows, Index first, double weight_scale, MatrixRef staged, MatrixRef coefficients,
                               MatrixRef factors) {
  if (grid_index() >= factors.size()) return;
  const Index t = grid_index() % factors.rows;
  const Index i = grid_index() / factors.rows;
  const double weight = cell(rows, first + i, 0) * weight_scale;
  double residual = coefficients.empty() ? 1 : staged(coefficients.rows + t, i);
  for (Index j = 0; j < coefficients.rows; ++j) residual -= staged(j, i) * coefficients(j, t);
  factors(t, i) = weight == 0 ? 0 : weight * residual;
}

/// A staged chunk, with a column for each row.
struct Terms {
  MatrixRef staged, factors;
  Index columns;  // That each factor multiplies.

  [[nodiscard]] __device__ double operator()(Index entry, Index row) const {
    const double factor = factors(entry / columns, row);
    return factor == 0 ? 0 : factor * staged(entry % columns, row);
  }
};

/// A thread for each column and segment of the rows.
__global__ void squares_kernel(Terms terms, MatrixRef partials) {
  if (grid_index() >= partials.size()) return;
  const Index j = grid_index() % partials.rows;
  const Index first = grid_index() / partials.rows * kSegment;
  double sum = 0;
  for (Index i = first; i < lesser(first + kSegment, terms.staged.cols); ++i)
    sum += terms.factors(0, i) == 0 ? 0 : terms(j, i) * terms.staged(j, i);
  partials.data[grid_index()] = sum;
}

__global__ void keys_kernel(const LevelCode* codes, Index count, Index* keys, Index* numbers) {
  if (grid_index() >= count) return;
  keys[grid_index()] = codes[grid_index()];
  numbers[grid_index()] = grid_index();
}

/// The rows of a chunk in the order of their levels.
struct Sorted {
  const Index* levels;
  const Index* order;
  Index count;

  /// Whether the row at this place has the level of the one before.
  [[nodiscard]] __device__ bool continues(Index place) const {
    return place > 0 && place < count && levels[place] == levels[place - 1];
  }
};

/// A thread for each entry and place, which works if a level or a segment starts there.
__global__ void runs_kernel(Terms terms, Sorted sorted, MatrixRef sums, MatrixRef carries) {
  const Index entry = grid_index() % sums.rows;
  const Index start = grid_index() / sums.rows;
  if (start >= sorted.count || (sorted.continues(start) && start % kSegment != 0)) return;
  double sum = terms(entry, sorted.order[start]);
  for (Index place = start + 1; place % kSegment != 0 && sorted.continues(place); ++place)
    sum += terms(entry, sorted.order[place]);
  if (sorted.continues(start)) {
    carries(entry, start / kSegment) = sum;
  } else {
    sums(entry, sorted.levels[start]) += sum;
  }
}

/// A thread for each entry and segment, which works if a level's first carry is there.
__global__ void carries_kernel(Sorted sorted, MatrixRef sums, MatrixRef carries) {
  if (grid_index() >= carries.size()) return;
  const Index entry = grid_index() % sums.rows;
  const Index start = grid_index() / sums.rows * kSegment;
  if (!sorted.continues(start)) return;
  const Index level = sorted.levels[start];
  if (start > kSegment && sorted.levels[start - kSegment - 1] == level) return;
  double sum = 0;
  for (Index place = start; place < sorted.count && sorted.levels[place] == level; place += kSegment)
    sum += carries(entry, place / kSegment);
  sums(entry, level) += sum;
}

/// `room` has four places for each row.
Sorted sort_by_level(Workspace& workspace, const Grouping& grouping, Index count, Index* room) {
  const Index* const keys = room;
  const Index* const numbers = room + count;
  Index* const levels = room + 2 * count;
  Index* const order = room + 3 * count;
  workspace.launch(keys_kernel, divide_up(count, kThreads), 0, grouping.codes, count, room, room + count);
  const int bits = static_cast<int>(std::bit_width(static_cast<Bits>(grouping.levels)));
  call_cub(workspace, [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, levels, numbers, order, count, 0, bits,
                                           workspace.stream());
  });
  return {levels, order, count};
}

}  // namespace

void demean(Workspace& workspace, const Rows& rows, const Demeaning& demeaning, const MatrixRef& out) {
  workspace.launch(demean_kernel, divide_up(out.size(), kThreads), 0, loader_of(workspace, rows, demeaning), 0, out);
}

void add_level_sums(Workspace& workspace, const Rows& rows, const Demeaning& demeaning, const LevelSumsRequest& request,
                    const MatrixRef& sums) {
  const Loader loader = loader_of(workspace, rows, demeaning);
  const bool has_squares = request.coefficients.empty();
  const Index m = rows.columns() - 1;
  const Index k = has_squares ? 1 : request.coefficients.cols;
  constexpr Index kSortValues = 6;  // For a row: four of our own, and two of CUB's.
  const Index values = m + k + kSortValues + divide_up(sums.rows, kSegment);
  const Index height = std::clamp<Index>(workspace.scratch_values() / values, 1, rows.count());
  double* const staged = workspace.reserve(Use::staged, (m + k) * height);
  double* const partials = workspace.reserve(Use::products, sums.rows * divide_up(height, kSegment));
  auto* const room = workspace.reserve<Index>(Use::starts, 4 * height);
  const double* squares = nullptr;
  for (Index first = 0; first < rows.count(); first += height) {
    const Index count = std::min(height, rows.count() - first);
    const Terms terms{column_major_ref(staged, m, count), column_major_ref(staged + m * height, k, count),
                      sums.rows / k};
    const MatrixRef segments = column_major_ref(partials, sums.rows, divide_up(count, kSegment));
    workspace.launch(demean_kernel, divide_up(m * count, kThreads), 0, loader, first, terms.staged);
    workspace.launch(factors_kernel, divide_up(k * count, kThreads), 0, rows, first, request.weight_scale, terms.staged,
                     request.coefficients, terms.factors);
    if (has_squares) {
      workspace.launch(squares_kernel, divide_up(segments.size(), kThreads), 0, terms, segments);
      squares = add_partials(workspace, {partials, segments.cols, m}, first == 0);
    }
    Index left = 0;
    for (const Grouping& grouping : request.from_row(first).groupings) {
      const Sorted sorted = sort_by_level(workspace, grouping, count, room);
      const MatrixRef table = sums.columns(left, grouping.levels);
      workspace.launch(runs_kernel, divide_up(sums.rows * count, kThreads), 0, terms, sorted, table, segments);
      workspace.launch(carries_kernel, divide_up(segments.size(), kThreads), 0, sorted, table, segments);
      left += grouping.levels;
    }
  }
  if (has_squares)
    workspace.queue_copy(&sums(0, sums.cols - 1), squares, m * Index{sizeof(double)}, cudaMemcpyDeviceToDevice);
}

}  // namespace linreg::cuda
