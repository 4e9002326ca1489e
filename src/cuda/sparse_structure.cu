// Checks a sparse X, and copies it: in the other order, some of its rows, or some rows in full. All are bound by
// memory.
#include <linreg/sparse.hpp>

#include <cub/device/device_radix_sort.cuh>
#include <numeric>

#include "cuda/sparse_lanes.cuh"

namespace linreg::cuda {
namespace {

/// What the check reports.
enum Finding : std::uint8_t { is_bad, is_unsorted, first_entry, end_entry, findings };

/// A warp takes a line, and reads its indices only if its offsets allow that.
__global__ void check_kernel(Lines x, Index* found) {
  for (Index line = grid_index() / 32; line < x.lines; line += block_count() * kWarps) {
    if (!x.is_inside(line)) {
      found[is_bad] = 1;
      continue;
    }
    const Index from = x.start(line);
    const Index to = x.start(line + 1);
    if (line == 0) found[first_entry] = from;
    if (line == x.lines - 1) found[end_entry] = to;
    for (Index entry = from + lane_index(); entry < to; entry += 32) {
      if (!x.is_index(x.given_index(entry))) found[is_bad] = 1;
      if (entry > from && x.given_index(entry) <= x.given_index(entry - 1)) found[is_unsorted] = 1;
    }
  }
}

/// A key has an entry's index above its line, which takes `line_bits`.
__global__ void keys_kernel(Lines x, LineGroups groups, Index first, int line_bits, Index* keys, double* values) {
  if (groups.line() >= groups.lines) return;
  groups.each(x, groups.line(), [&](Index entry) {
    keys[entry - first] = x.index(entry) << line_bits | groups.line();
    values[entry - first] = x.value(entry);
  });
}

/// From the sorted keys and their values, a thread writes one entry and one offset of the transpose.
__global__ void unpack_kernel(Lines x, const Index* keys, const double* sorted, Index count, int line_bits,
                              double* values, Index* offsets, Index* indices) {
  const Index at = grid_index();
  if (at < count) {
    const bool is_first = at == 0 || keys[at - 1] != keys[at];
    double sum = is_first ? sorted[at] : 0;
    for (Index next = at + 1; is_first && next < count && keys[next] == keys[at]; ++next)
      sum = x.add(sum, sorted[next]);
    values[at] = sum;
    indices[at] = keys[at] & ((Index{1} << line_bits) - 1);
  }
  if (at > x.length) return;
  Index low = 0;
  for (Index high = count; low < high;) {
    const Index middle = (low + high) / 2;
    (keys[middle] >> line_bits) < at ? low = middle + 1 : high = middle;
  }
  offsets[at] = low;
}

__global__ void lengths_kernel(Lines x, const Index* chosen, Index count, Index* lengths) {
  const Index i = grid_index();
  if (i < count) lengths[i] = x.start(chosen[i] + 1) - x.start(chosen[i]);
}

__global__ void gather_kernel(Lines x, LineGroups groups, const Index* chosen, const Index* offsets, double* values,
                              Index* indices) {
  if (groups.line() >= groups.lines) return;
  const Index row = chosen[groups.line()];
  const Index moved = offsets[groups.line()] - x.start(row);
  groups.each(x, row, [&](Index entry) {
    values[entry + moved] = x.value(entry);
    indices[entry + moved] = x.index(entry);
  });
}

__global__ void expand_kernel(Lines x, LineGroups groups, const Index* chosen, Index first, MatrixRef to) {
  const Index i = groups.line();
  if (i >= groups.lines) return;
  groups.each(x, chosen != nullptr ? chosen[i] : first + i, [&](Index entry) {
    if (const double value = x.value(entry); value != 0) to(i, x.index(entry)) = value;
  });
}

/// Room for a copy, whose values are f64 and whose offsets and indices have 64 bits.
struct Room {
  Room(Workspace& workspace, Index lines, Index entries)
      : storage(workspace.allocate((2 * entries + lines + 1) * Index{sizeof(double)})),
        values(static_cast<double*>(storage.get())),
        indices(reinterpret_cast<Index*>(values + entries)),
        offsets(indices + entries) {}

  [[nodiscard]] StoredLines as(Format format, Index rows, Index cols) const {
    StoredLines x{
        csr(values, offsets, indices, rows, cols, offsets - indices, Memory::device), {0, offsets - indices}, storage};
    x.view.sparse.format = format;
    return x;
  }

  std::shared_ptr<void> storage;
  double* values;
  Index *indices, *offsets;
};

}  // namespace

Structure check_structure(Workspace& workspace, const MatrixView& x) {
  Lines lines(x);
  auto* const flags = workspace.zeros<Index>(Use::flags, findings);
  workspace.launch(check_kernel, workspace.resident_blocks(check_kernel, divide_up(lines.lines, kWarps)), 0, lines,
                   flags);
  const std::vector<Index> found = workspace.download(flags, findings);
  if (found[is_bad] == 0) return {{found[first_entry], found[end_entry] - found[first_entry]}, found[is_unsorted] == 0};
  const auto download = [&](const void* array, Index bytes) {
    return bytes == 0 ? std::vector<char>() : workspace.download(static_cast<const char*>(array), bytes);
  };
  const std::vector<char> offsets = download(lines.offsets, (lines.lines + 1) * lines.offset_size);
  const std::vector<char> indices = download(lines.indices, lines.count * lines.index_size);
  lines.offsets = offsets.data();
  lines.indices = indices.data();
  report_bad_structure(lines);
}

// The sort is stable, and the keys start in the order of their lines, so it need only look at the indices.
StoredLines transpose(Workspace& workspace, const StoredLines& x) {
  const Lines lines(x.view);
  const Index count = x.entries.count;
  const int line_bits = static_cast<int>(std::bit_width(static_cast<Bits>(lines.lines)));
  const int bits = line_bits + static_cast<int>(std::bit_width(static_cast<Bits>(lines.length)));
  const Room copy(workspace, lines.length, count);
  const Room sorted(workspace, 0, count);
  if (count > 0) {
    const LineGroups groups(lines.lines, x);
    workspace.launch(keys_kernel, groups.blocks(), 0, lines, groups, x.entries.first, line_bits, copy.indices,
                     copy.values);
    std::size_t bytes = 0;
    const auto sort = [&](void* scratch) {
      check(cub::DeviceRadixSort::SortPairs(scratch, bytes, static_cast<const Index*>(copy.indices), sorted.indices,
                                            static_cast<const double*>(copy.values), sorted.values, count, line_bits,
                                            bits, workspace.stream()),
            "sorting the entries of X");
    };
    sort(nullptr);  // This only sizes the scratch memory.
    sort(workspace.allocate(static_cast<Index>(bytes)).get());
  }
  workspace.launch(unpack_kernel, divide_up(std::max(count, lines.length + 1), kThreads), 0, lines, sorted.indices,
                   sorted.values, count, line_bits, copy.values, copy.offsets, copy.indices);
  return copy.as(lines.format == Format::csr ? Format::csc : Format::csr, x.view.rows, x.view.cols);
}

StoredLines gather(Workspace& workspace, const StoredLines& x, const Index* chosen, Index count) {
  const Lines lines(x.view);
  auto* const lengths = workspace.reserve<Index>(Use::totals, count);
  workspace.launch(lengths_kernel, divide_up(count, kThreads), 0, lines, chosen, count, lengths);
  std::vector<Index> offsets = workspace.download(lengths, count);
  offsets.insert(offsets.begin(), 0);
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  const Room copy(workspace, count, offsets.back());
  workspace.queue_copy(copy.offsets, workspace.upload<Index>(Use::starts, offsets), (count + 1) * Index{sizeof(Index)},
                       cudaMemcpyDeviceToDevice);
  const LineGroups groups(count, x);
  workspace.launch(gather_kernel, groups.blocks(), 0, lines, groups, chosen, copy.offsets, copy.values, copy.indices);
  return copy.as(Format::csr, count, x.view.cols);
}

void expand(Workspace& workspace, const StoredLines& x, const Index* chosen, Index first, const MatrixRef& zeros) {
  const LineGroups groups(zeros.rows, x);
  workspace.launch(expand_kernel, groups.blocks(), 0, Lines(x.view), groups, chosen, first, zeros);
}

}  // namespace linreg::cuda
