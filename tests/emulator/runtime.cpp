// The emulated runtime: two devices, their memory, and streams.
#include <sys/mman.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "cuda.h"
#include "cuda_runtime.h"
#include "graphs.hpp"

struct Stream {
  std::deque<std::function<void()>> queue;
  long queued = 0;  // Ever.
};

struct Event {
  Stream* stream = nullptr;
  long after = 0;
};

namespace emulator {
namespace {

constexpr int kDevices = 2;
constexpr std::size_t kPage = 65536;
constexpr int kSharedWithoutAsking = 48 * 1024;

struct Allocation {
  char* mapping;
  std::size_t mapped;  // Without the guard page that follows.
  std::size_t bytes;
  cudaMemoryType type;
  int device;
  long number;
};

struct State {
  std::recursive_mutex mutex;
  std::map<const char*, Allocation> allocations;
  std::map<const void*, int> shared_allowed;
  std::set<const void*> cleared;    // Only while counting.
  std::map<void*, Stream> streams;  // The default stream is under the null pointer.
};

// Never destroyed, since static objects of the tests free device memory late.
State& state = *new State;

bool only_counts() { return settings().answer != nullptr; }

Stream& stream_of(void* handle) {
  thread_local char own_stream;
  return state.streams[handle == cudaStreamPerThread ? &own_stream : handle];
}

const Allocation* find(const void* pointer) {
  const auto* const at = static_cast<const char*>(pointer);
  auto after = state.allocations.upper_bound(at);
  if (after == state.allocations.begin()) return nullptr;
  --after;
  return at < after->first + after->second.bytes ? &after->second : nullptr;
}

void protect_device_memory(int access) {
  for (const auto& [start, allocation] : state.allocations) {
    if (allocation.type == cudaMemoryTypeDevice) mprotect(allocation.mapping, allocation.mapped, access);
  }
}

void run_until(Stream& stream, long position) {
  ++counters().waits;
  if (stream.queue.empty()) return;
  protect_device_memory(PROT_READ | PROT_WRITE);
  for (; !stream.queue.empty() && stream.queued - std::ssize(stream.queue) < position; stream.queue.pop_front()) {
    stream.queue.front()();
  }
  protect_device_memory(PROT_NONE);
}

/// Runs a call that may be made to fail.
template <class F>
cudaError_t call(F body) {
  const std::lock_guard lock(state.mutex);
  if (call_fails()) return cudaErrorLaunchFailure;
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
    return cudaSuccess;
  } else {
    return body();
  }
}

/// The same, for a call that stream capture forbids.
template <class F>
cudaError_t unsafe_call(F body) {
  return breaks_capture() ? cudaErrorStreamCaptureUnsupported : call(body);
}

cudaError_t allocate(void** pointer, std::size_t bytes, cudaMemoryType type) {
  return unsafe_call([&] {
    const bool on_device = type == cudaMemoryTypeDevice;
    if (on_device && counters().used + bytes > settings().memory) return cudaErrorMemoryAllocation;
    const std::size_t mapped = (bytes + kPage) / kPage * kPage;
    auto* const mapping =
        static_cast<char*>(mmap(nullptr, mapped + kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (!on_device || !only_counts()) {
      mprotect(mapping, mapped, PROT_READ | PROT_WRITE);
      std::memset(mapping, 0xff, mapped);
    }
    if (on_device) mprotect(mapping, mapped, PROT_NONE);
    char* const start = mapping + (mapped - bytes) / 8 * 8;
    state.allocations[start] = {mapping, mapped, bytes, type, bind_context(), ++counters().allocations};
    *pointer = start;
    counters().pinned_allocations += on_device ? 0 : 1;
    ++counters().live;
    counters().used += on_device ? bytes : 0;
    counters().peak = std::max(counters().peak, counters().used);
    return cudaSuccess;
  });
}

void run_all() {
  for (auto& [handle, stream] : state.streams) run_until(stream, LONG_MAX);
}

void unmap(void* pointer, cudaMemoryType type) {
  bind_context();
  const auto found = state.allocations.find(static_cast<char*>(pointer));
  if (found == state.allocations.end() || found->second.type != type) violation("freed what was not allocated");
  munmap(found->second.mapping, found->second.mapped + kPage);
  --counters().live;
  counters().used -= type == cudaMemoryTypeDevice ? found->second.bytes : 0;
  state.allocations.erase(found);
}

cudaError_t release(void* pointer, cudaMemoryType type) {
  const std::lock_guard lock(state.mutex);
  if (breaks_capture()) return cudaErrorStreamCaptureUnsupported;
  run_all();
  unmap(pointer, type);
  return cudaSuccess;
}

}  // namespace

std::recursive_mutex& runtime_mutex() { return state.mutex; }

void push(void* stream, std::function<void()> work) {
  if (only_counts() || record(stream, work)) return;
  stream_of(stream).queue.push_back(std::move(work));
  ++stream_of(stream).queued;
}

long allocation_number(const void* pointer) {
  const Allocation* const found = find(pointer);
  return found == nullptr ? 0 : found->number;
}

Settings& settings() {
  static Settings instance;
  return instance;
}

Counters& counters() {
  static Counters instance;
  return instance;
}

void violation(const char* what) {
  std::fprintf(stderr, "emulator: %s\n", what);
  std::abort();
}

bool call_fails() {
  const std::lock_guard lock(state.mutex);
  return settings().calls_until_failure >= 0 && settings().calls_until_failure-- == 0;
}

void count_live(int change) {
  const std::lock_guard lock(state.mutex);
  counters().live += change;
}

void require_device(const void* pointer) {
  const std::lock_guard lock(state.mutex);
  const Allocation* const found = find(pointer);
  if (pointer != nullptr && (found == nullptr || found->device != bind_context())) {
    violation("the device was given a pointer that is not its own");
  }
  record_use(pointer);
}

void enqueue(void* stream, std::function<void()> work) {
  const std::lock_guard lock(state.mutex);
  ++counters().launches;
  push(stream, std::move(work));
}

cudaError_t allow_shared_memory(const void* kernel, int bytes) {
  return call([&] {
    state.shared_allowed[kernel] = bytes;
    return bytes <= settings().shared_memory ? cudaSuccess : cudaErrorInvalidValue;
  });
}

cudaError_t launch(const cudaLaunchConfig_t& config, const void* kernel, std::function<void()> body) {
  return call([&] {
    const std::size_t allowed = state.shared_allowed.try_emplace(kernel, kSharedWithoutAsking).first->second;
    if (config.gridDim.x == 0 || config.gridDim.x > INT_MAX || config.dynamicSmemBytes > allowed) {
      return cudaErrorInvalidValue;
    }
    const bool cooperative = config.numAttrs > 0 && config.attrs->val.cooperative != 0;
    if (cooperative && static_cast<int>(config.gridDim.x) > settings().processors) return cudaErrorInvalidValue;
    if (settings().before_kernel) settings().before_kernel();
    enqueue(config.stream, [config, cooperative, body = std::move(body)] {
      run_grid(config.gridDim.x, config.blockDim.x, config.dynamicSmemBytes, cooperative, body);
    });
    return cudaSuccess;
  });
}

}  // namespace emulator

using namespace emulator;  // NOLINT(google-build-using-namespace): the rest of the file is its face to the outside.

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t status) {
  if (status == cudaErrorStreamCaptureUnsupported) return "operation not permitted when stream is capturing";
  return status == cudaErrorMemoryAllocation ? "out of memory" : "emulated failure";
}
cudaError_t cudaDriverGetVersion(int* version) {
  *version = 1;
  return cudaSuccess;
}
cudaError_t cudaGetDeviceCount(int* count) {
  return call([&] { *count = kDevices; });
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*index*/) {
  return call([&] { *properties = {"emulated device"}; });
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int /*index*/) {
  const emulator::Settings& card = settings();
  const int values[] = {card.processors, card.shared_memory, card.single_to_double_ratio, card.generation};
  return call([&] { *value = values[which]; });
}
cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  bind_context();
  return unsafe_call([&] { *free = (*total = settings().memory) - counters().used; });
}
cudaError_t emulator::locate(cudaPointerAttributes* found, const void* pointer) {
  return call([&] {
    const Allocation* const at = find(pointer);
    *found = {at == nullptr ? cudaMemoryTypeUnregistered : at->type, at == nullptr ? -2 : at->device};
  });
}

cudaError_t cudaMalloc(void** pointer, std::size_t bytes) { return allocate(pointer, bytes, cudaMemoryTypeDevice); }
cudaError_t cudaMallocHost(void** pointer, std::size_t bytes) { return allocate(pointer, bytes, cudaMemoryTypeHost); }
cudaError_t cudaFree(void* pointer) { return release(pointer, cudaMemoryTypeDevice); }
cudaError_t cudaFreeHost(void* pointer) { return release(pointer, cudaMemoryTypeHost); }

cudaError_t cudaMallocAsync(void** pointer, std::size_t bytes, cudaStream_t /*stream*/) {
  const std::lock_guard lock(state.mutex);
  const cudaError_t status = cudaMalloc(pointer, bytes);
  counters().stream_allocations += status == cudaSuccess ? 1 : 0;
  return status;
}
// The memory goes when the stream gets here, whatever other streams have queued on it.
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  const std::lock_guard lock(state.mutex);
  if (breaks_capture()) return cudaErrorStreamCaptureUnsupported;
  push(stream, [=] { unmap(pointer, cudaMemoryTypeDevice); });
  return cudaSuccess;
}

// A copy from pageable memory reads it at once, and a copy to it waits. With pinned memory, neither does.
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return call([&] {
    const bool up = kind == cudaMemcpyHostToDevice;
    const bool pageable = find(up ? from : to) == nullptr;
    if (pageable && breaks_capture()) return cudaErrorStreamCaptureUnsupported;
    require_device(up ? to : from);
    if (kind == cudaMemcpyDeviceToDevice) require_device(to);
    counters().uploaded += up ? bytes : 0;
    counters().downloaded += kind == cudaMemcpyDeviceToHost ? bytes : 0;
    if (only_counts() && kind == cudaMemcpyDeviceToHost) settings().answer(to, bytes, state.cleared.erase(from) > 0);
    if (up && pageable) {
      ++counters().waits;
      push(stream, [to, held = std::string(static_cast<const char*>(from), bytes)] {
        std::ranges::copy(held, static_cast<char*>(to));
      });
      return cudaSuccess;
    }
    push(stream, [=] { std::memcpy(to, from, bytes); });
    if (pageable) run_until(stream_of(stream), LONG_MAX);
    return cudaSuccess;
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream) {
  return call([&] {
    require_device(to);
    if (only_counts()) state.cleared.insert(to);
    push(stream, [=] { std::memset(to, value, bytes); });
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return call([&] {
    *stream = new Stream;  // Only its address is used.
    count_live(1);
  });
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  cudaStreamSynchronize(stream);
  count_live(-1);
  delete stream;
  return cudaSuccess;
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const std::lock_guard lock(state.mutex);
  bind_context();
  if (breaks_capture()) return cudaErrorStreamCaptureUnsupported;
  run_until(stream_of(stream), LONG_MAX);
  return call([] {});
}
cudaError_t cudaDeviceSynchronize() { return unsafe_call(run_all); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return call([&] {
    *event = new Event;
    count_live(1);
  });
}
cudaError_t cudaEventDestroy(cudaEvent_t event) {
  count_live(-1);
  delete event;
  return cudaSuccess;
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call([&] { *event = {&stream_of(stream), stream_of(stream).queued}; });
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return unsafe_call([&] {
    if (event->stream != nullptr) run_until(*event->stream, event->after);
  });
}
