#include "cuda/workspace.hpp"

#include <utility>

namespace linreg::cuda {
namespace {

/// A buffer larger than this does not outlive its call.
constexpr Index kLargestKept = Index{256} << 20;
constexpr Index kLargestScratch = Index{128} << 20;
/// Uploaded rows leave this much, or half of what there is, for the passes and for whoever else uses the GPU.
constexpr Index kHeadroom = Index{4} << 30;

}  // namespace

Workspace::Workspace(int index, cudaStream_t stream, Index memory_limit)
    : stream_(stream), memory_limit_(memory_limit) {
  check(cudaDeviceGetAttribute(&processors_, cudaDevAttrMultiProcessorCount, index), "querying the GPU");
  check(cudaDeviceGetAttribute(&shared_limit_, cudaDevAttrMaxSharedMemoryPerBlockOptin, index), "querying the GPU");
  measure();
}

Index Workspace::held() const {
  Index bytes = 0;
  for (const DeviceBuffer& buffer : buffers_) bytes += buffer.bytes();
  return bytes;
}

Index Workspace::measure() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "querying the GPU's memory");
  const Index available = std::min(memory_limit_, held() + static_cast<Index>(free));
  scratch_values_ = std::clamp(available / 12, Index{1024}, kLargestScratch) / Index{sizeof(double)};
  return available;
}

void* Workspace::reserve_bytes(Use use, Index bytes) {
  DeviceBuffer& buffer = buffers_[static_cast<int>(use)];
  if (const Index needed = held() - buffer.bytes() + bytes; needed > memory_limit_) {
    fail(ErrorCode::out_of_memory, "the call needs at least ", size_in_words(static_cast<double>(needed)),
         " on the GPU, and the Device's limit is ", size_in_words(static_cast<double>(memory_limit_)));
  }
  return buffer.reserve<char>(bytes);
}

Index Workspace::available_bytes(Index wanted) {
  if (wanted <= buffers_[static_cast<int>(Use::rows)].bytes()) return wanted;
  const Index available = measure();
  const Index most = available - std::min(kHeadroom, available / 2);
  // Rows that do not all fit are uploaded again in each pass, and larger blocks would gain nothing.
  return wanted <= most ? wanted : std::min(most, kLargestKept - (Index{1} << 20));
}

void Workspace::finish_and_trim() noexcept {
  overlapped_upload_ = nullptr;
  // A failure here was, or will be, reported by a call that can throw.
  cudaStreamSynchronize(stream_);
  if (second_stream_) cudaStreamSynchronize(second_stream_.get());
  for (std::size_t use = 0; use < buffers_.size(); ++use) {
    // Under a limit, what one shape of problem left behind must not crowd out the next.
    const Index most = std::min(kLargestKept, memory_limit_ / (use == static_cast<int>(Use::rows) ? 2 : 8));
    if (buffers_[use].bytes() > most) buffers_[use].release();
  }
}

void Workspace::run_overlapped_upload() {
  if (!overlapped_upload_) return;
  if (!second_stream_) {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
    second_stream_.reset(stream);
  }
  const auto restore = [this](cudaStream_t* first) { stream_ = *first; };
  cudaStream_t first = std::exchange(stream_, second_stream_.get());
  const std::unique_ptr<cudaStream_t, decltype(restore)> on_exit(&first, restore);
  std::exchange(overlapped_upload_, nullptr)();
  wait();
}

void Workspace::wait() {
  run_overlapped_upload();
  check(cudaStreamSynchronize(stream_), "running the queued work");
}

}  // namespace linreg::cuda
