// A stand-in for a GPU, so that the real kernels run where there is none. It is for tests alone, and says nothing of
// speed. It is stricter than hardware where that exposes mistakes:
//   - fresh device and shared memory is NaN, and device memory faults when the host touches it or a kernel overruns it;
//   - queued work runs only when someone waits for it, and an asynchronous copy lands only at its own wait;
//   - blocks and their threads run one at a time, in alternating orders;
//   - during a capture, any wait, allocation or pageable copy fails and spoils it, and a graph must not outlive its
//   memory.
#pragma once

#include <cstddef>
#include <functional>

#pragma GCC visibility push(default)
namespace emulator {

struct Settings {
  std::size_t memory = std::size_t{8} << 30;
  int processors = 3;
  int shared_memory = 227 * 1024;
  /// When this counts down to zero, that call to the runtime or a library fails. Negative: none does.
  long calls_until_failure = -1;
  /// If it is set, the emulator only counts: no work runs, device memory has nothing behind it, and this fills each
  /// download. It is told whether the memory was cleared since it was last downloaded.
  void (*answer)(void* to, std::size_t bytes, bool was_cleared) = nullptr;
  /// If it is set, it is called before each kernel is queued.
  std::function<void()> before_kernel{};
  /// By default the card has fast f64 and no TF32, as a V100 has, so that every Gram pass is in f64.
  int single_to_double_ratio = 2;
  int generation = 7;
};
Settings& settings();

struct Counters {
  long launches = 0;         ///< Of kernels, and calls of the libraries.
  long allocations = 0;      ///< Ever made.
  long live = 0;             ///< Allocations, events and handles not yet freed.
  long waits = 0;            ///< With the calls that may wait, such as any copy from or to pageable memory.
  std::size_t uploaded = 0;  ///< Bytes.
  std::size_t downloaded = 0;
  std::size_t used = 0;  ///< Bytes of device memory, now and at most.
  std::size_t peak = 0;
  long stream_allocations = 0;  ///< Those of `allocations` that cudaMallocAsync made.
  long pinned_allocations = 0;
  long blas_calls_without_workspace = 0;  ///< For these, cuBLAS would use memory of its own.
};
Counters& counters();

[[noreturn]] void violation(const char* what);
bool call_fails();
void count_live(int change);
/// Stops the program unless the pointer is null or on the current device.
void require_device(const void* pointer);
/// A kernel, or a call of a library.
void enqueue(void* stream, std::function<void()> work);

// Kernels, and what their threads may call.
struct Index3 {
  explicit Index3(unsigned size = 1) : x(size) {}
  unsigned x;
};
extern Index3 threadIdx, blockIdx, gridDim;
void run_grid(unsigned blocks, unsigned count, std::size_t shared_bytes, bool cooperative,
              const std::function<void()>& kernel);
double* shared_memory();
void barrier();
void sync_grid();
/// Every lane of the warp posts three values. Returns them all, three for each lane.
const double* exchange(double a, double b = 0, double c = 0);
void start_copy(void* to, const void* from, std::size_t bytes);
void commit_copies();
void wait_for_copies(std::size_t groups_left);

}  // namespace emulator
#pragma GCC visibility pop
