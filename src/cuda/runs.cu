// Sorts rows by their labels with CUB, and finds the runs. Only one label and one start for each run reach the host.
#include <bit>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_select.cuh>

#include "cuda/cub_call.hpp"
#include "cuda/kernels.hpp"
#include "cuda/lanes.cuh"

namespace linreg::cuda {
namespace {

/// Numbers the rows. `found` gets the largest difference, in bits, between a label and the first, and then whether any
/// label is below the one before it.
__global__ void survey_kernel(const Index* labels, Index count, Index* numbers, Bits* found) {
  Bits differing = 0;
  bool falls = false;
  for (Index i = grid_index(); i < count; i += block_count() * kThreads) {
    numbers[i] = i;
    differing |= static_cast<Bits>(labels[i] ^ labels[0]);
    falls = falls || (i > 0 && labels[i] < labels[i - 1]);
  }
  if (differing != 0) atomicMax(found, differing);
  if (falls) found[1] = 1;
}

/// Ends the list of starts with the number of rows.
__global__ void close_kernel(Index* starts, Index runs, Index count) {
  if (grid_index() == 0) starts[runs] = count;
}

}  // namespace

Runs find_runs(Workspace& workspace, const Labels& labels) {
  const Index n = labels.count;
  const auto allocate = [&](Index count) {
    return std::static_pointer_cast<Index>(workspace.allocate(count * Index{sizeof(Index)}));
  };
  Runs runs;
  const std::shared_ptr<Index> numbers = allocate(n);
  Bits* const survey = workspace.zeros<Bits>(Use::flags, 2);
  workspace.launch(survey_kernel, workspace.resident_blocks(survey_kernel, divide_up(n, kThreads)), 0, labels.data, n,
                   numbers.get(), survey);
  const std::vector<Bits> found = workspace.download(survey, 2);

  std::shared_ptr<Index> sorted;
  if (found[1] != 0) {
    sorted = allocate(n);
    const std::shared_ptr<Index> order = allocate(n);
    const int bits = static_cast<int>(std::bit_width(found[0]));  // Those above are the same in all labels.
    call_cub(workspace, [&](void* scratch, std::size_t& bytes) {
      return cub::DeviceRadixSort::SortPairs(scratch, bytes, labels.data, sorted.get(),
                                             static_cast<const Index*>(numbers.get()), order.get(), n, 0, bits,
                                             workspace.stream());
    });
    runs.order = {{order.get(), n, Memory::device}, order};
  }

  const std::shared_ptr<Index> distinct = allocate(n);
  const std::shared_ptr<Index> starts = allocate(n + 1);
  auto* const count = workspace.reserve<Index>(Use::totals, 1);
  call_cub(workspace, [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceSelect::UniqueByKey(scratch, bytes, sorted ? sorted.get() : labels.data, numbers.get(),
                                          distinct.get(), starts.get(), count, n, workspace.stream());
  });
  const Index run_count = workspace.download(count, 1)[0];
  workspace.launch(close_kernel, 1, 0, starts.get(), run_count, n);
  runs.labels = workspace.download(distinct.get(), run_count);
  runs.starts = workspace.download(starts.get(), run_count + 1);
  runs.device_starts = {{starts.get(), run_count + 1, Memory::device}, starts};
  return runs;
}

}  // namespace linreg::cuda
