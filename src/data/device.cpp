// Chooses the hardware for a call, and keeps GPU workspaces between calls.
#include <omp.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <optional>

#include "backend/sparse_matrix.hpp"
#include "base/errors.hpp"
#include "base/views.hpp"
#include "cpu/backend.hpp"
#include "data/cuda_module.hpp"
#include "data/lease.hpp"

namespace linreg {

struct Device::State {
  std::optional<DeviceKind> kind;  // None: automatic.
  int threads = 0;
  std::optional<int> index;  // None: the GPU that holds the data, or else the current one.
  void* stream = nullptr;
  Index memory_limit = std::numeric_limits<Index>::max();
  Allocator allocator;

  std::mutex mutex;
  std::list<std::unique_ptr<Gpu>> places;  // One for each Gpu ever opened, empty while it is lent.

  static std::shared_ptr<State> open_gpu(int index, void* stream, std::size_t memory_limit, Allocator allocator) {
    auto state = std::make_shared<State>();
    state->kind = DeviceKind::cuda;
    state->index = index;
    state->stream = stream;
    if (memory_limit > 0)
      state->memory_limit = static_cast<Index>(std::min<std::size_t>(memory_limit, state->memory_limit));
    state->allocator = std::move(allocator);
    state->give_back(state->borrow(index));
    return state;
  }

  [[nodiscard]] int thread_count() const {
    // Inside the caller's parallel region, only an explicit number, with nesting allowed, starts more threads.
    if (omp_get_active_level() >= omp_get_max_active_levels()) return 1;
    return threads > 0 ? threads : omp_in_parallel() != 0 ? 1 : omp_get_max_threads();
  }

  std::unique_ptr<Gpu> borrow(int gpu, Pace pace = Pace::waiting) {
    std::unique_ptr<Gpu> lent = take(gpu);
    try {
      lent->begin_call(pace);
    } catch (...) {
      put(std::move(lent));
      throw;
    }
    return lent;
  }

  void give_back(std::unique_ptr<Gpu> gpu) noexcept {
    gpu->finish_and_trim();
    put(std::move(gpu));
  }

 private:
  std::unique_ptr<Gpu> take(int gpu) {
    const std::lock_guard lock(mutex);
    for (auto& place : places) {
      if (place && place->index() == gpu) return std::move(place);
    }
    auto opened = cuda_module().open(gpu, stream, memory_limit, allocator);
    places.emplace_back();
    return opened;
  }

  void put(std::unique_ptr<Gpu> gpu) noexcept {
    const std::lock_guard lock(mutex);
    *std::find(places.begin(), places.end(), nullptr) = std::move(gpu);
  }
};

namespace {

constexpr int kMostThreads = 4096;

/// Calls `visit` with each view that has elements, or with the arrays of one that is sparse.
template <class Visit>
void for_each_array(std::span<const MatrixView> views, Visit visit) {
  for (const MatrixView& view : views) {
    if (!view.is_sparse() && view.cols > 0) visit(view);
    if (!view.is_sparse()) continue;
    for (const MatrixView& array : arrays_of(view)) {
      if (array.cols > 0) visit(array);
    }
  }
}

/// The GPU that holds the views labelled as device memory, or -1 if there are none.
int gpu_holding(std::span<const MatrixView> views) {
  int gpu = -1;
  for_each_array(views, [&](const MatrixView& view) {
    if (view.memory == Memory::host) return;
    int here = -1;
    try {
      here = cuda_module().access(view.data).gpu;
    } catch (const Error& error) {
      fail(error.code(), "a view is labelled as device memory, but ", error.what());
    }
    if (here < 0) fail(ErrorCode::invalid_argument, "a view labelled as device memory holds a host pointer");
    if (gpu >= 0 && here != gpu) fail(ErrorCode::invalid_argument, "the data lies on GPUs ", gpu, " and ", here);
    gpu = here;
  });
  return gpu;
}

void check_host_labels(std::span<const MatrixView> views) {
  for_each_array(views, [](const MatrixView& view) {
    if (view.memory == Memory::host && !cuda_module().access(view.data).host) {
      fail(ErrorCode::invalid_argument, "a view labelled as host memory holds a device pointer");
    }
  });
}

/// A cautious model, not a measured crossover: the CPU at its best must take twice as long as starting CUDA,
/// uploading at a pageable copy's rate, and multiplying on a modest card.
bool repays_the_trip(const MatrixView& x, double flops, int threads) {
  const double cpu_seconds = flops / (threads * 80e9);
  const double gpu_seconds = 0.5 + static_cast<double>(x.rows * bytes_per_row(x)) / 9e9 + flops / 5e12;
  return cpu_seconds > 2 * gpu_seconds;
}

}  // namespace

const char* version() { return LINREG_VERSION; }

Device Device::automatic() { return Device(std::make_shared<State>()); }

Device Device::cpu(int threads) {
  if (threads < 0 || threads > kMostThreads) {
    fail(ErrorCode::invalid_argument, "the number of threads must be from 0 to ", kMostThreads, ", not ", threads);
  }
  Device device = automatic();
  device.state_->kind = DeviceKind::cpu;
  device.state_->threads = threads;
  return device;
}

Device Device::cuda(int index, void* stream, std::size_t memory_limit) {
  return Device(State::open_gpu(index, stream, memory_limit, {}));
}

Device Device::cuda(int index, void* stream, std::size_t memory_limit, Allocator allocator) {
  if (!allocator.allocate || !allocator.deallocate) {
    fail(ErrorCode::invalid_argument, "an allocator needs both `allocate` and `deallocate`");
  }
  return Device(State::open_gpu(index, stream, memory_limit, std::move(allocator)));
}

Device Device::current_cuda() {
  (void)cuda_module().current();
  Device device = automatic();
  device.state_->kind = DeviceKind::cuda;
  return device;
}

Device::State& Device::state() const {
  // Never destroyed: CUDA may have shut down before static destructors run.
  static auto* const shared = new State;
  return state_ ? *state_ : *shared;
}

std::string Device::description() const {
  return state().kind ? Lease(*this, {}, 0).backend().description() : "automatic";
}

Lease::Lease(const Device& device, std::span<const MatrixView> views, double flops, Pace pace)
    : state_(device.state()), threads_(state_.thread_count()), host_(make_host_backend(threads_)) {
  int gpu = gpu_holding(views);
  on_gpu_ = state_.kind ? state_.kind == DeviceKind::cuda : views[0].memory == Memory::device;
  // The GPU's kernels are built around a row of X. An intercept alone is only a mean, which the CPU takes.
  if (!views.empty() && views[0].rows > 0 && views[0].cols == 0) on_gpu_ = false;
  if (state_.index) {
    if (gpu >= 0 && gpu != *state_.index) {
      fail(ErrorCode::invalid_argument, "the data lies on GPU ", gpu, ", but the Device is GPU ", *state_.index);
    }
    gpu = *state_.index;
  }
  if (state_.kind == DeviceKind::cuda && gpu < 0) gpu = cuda_module().current();
  if (gpu >= 0) check_host_labels(views);

  if (!views.empty() && tries_gpu(device, views[0], flops)) {
    try {
      gpu_ = state_.borrow(gpu >= 0 ? gpu : cuda_module().current());
      on_gpu_ = has_tried_gpu_ = true;
    } catch (const Error&) {
      on_gpu_ = false;  // No usable GPU: `automatic` then means the CPU.
    }
  }
  if (gpu >= 0 && !gpu_) gpu_ = state_.borrow(gpu, pace);
}

std::unique_ptr<Backend> make_host_backend(int threads) { return cpu::make_backend(threads); }

int Lease::threads_of(const Device& device) { return device.state().thread_count(); }

bool Lease::tries_gpu(const Device& device, const MatrixView& x, double flops) {
  return !device.state().kind && x.memory == Memory::host && flops > 0 && repays_the_trip(x, flops, threads_of(device));
}

Lease::~Lease() {
  if (gpu_) state_.give_back(std::move(gpu_));
}

}  // namespace linreg
