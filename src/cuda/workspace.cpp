#include "cuda/workspace.hpp"

#include <utility>

namespace linreg::cuda {
namespace {

/// Uploaded rows that take more than this do not outlive their call, nor do unused matrices.
constexpr Index kLargestKept = Index{256} << 20;
/// A call that took more than this share of the card's memory gives it all back. The next one then allocates, which
/// costs little beside work of that size.
constexpr Index kSharesOfCard = 8;
/// The most bytes in one pinned block, and in all that a call leaves behind or has in flight.
constexpr Index kLargestPinned = Index{32} << 20;
constexpr Index kMostPinned = 4 * kLargestPinned;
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
  Index bytes = matrices_.bytes();
  for (const DeviceBuffer& buffer : buffers_) bytes += buffer.bytes();
  return bytes;
}

Index Workspace::measure() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "querying the GPU's memory");
  card_bytes_ = static_cast<Index>(total);
  const Index available = std::min(memory_limit_, held() + static_cast<Index>(free));
  scratch_values_ = std::clamp(available / 12, Index{1024}, kLargestScratch) / Index{sizeof(double)};
  return available;
}

template <class F>
auto Workspace::grow(Index bytes, F allocate) {
  if (held() + bytes > memory_limit_) matrices_.release_idle();
  if (held() + bytes > memory_limit_) {
    fail(ErrorCode::out_of_memory, "the call needs at least ", size_in_words(static_cast<double>(held() + bytes)),
         " on the GPU, and the Device's limit is ", size_in_words(static_cast<double>(memory_limit_)));
  }
  try {
    return allocate();
  } catch (const Error& error) {
    const Index before = matrices_.bytes();
    matrices_.release_idle();
    if (error.code() != ErrorCode::out_of_memory || matrices_.bytes() == before) throw;
    return allocate();
  }
}

void* Workspace::reserve_bytes(Use use, Index bytes) {
  DeviceBuffer& buffer = buffers_[static_cast<int>(use)];
  if (bytes <= buffer.bytes()) return buffer.data();
  return grow(bytes - buffer.bytes(), [&] { return buffer.reserve<char>(bytes); });
}

std::shared_ptr<void> Workspace::allocate(Index bytes) {
  if (bytes == 0) return nullptr;
  if (std::shared_ptr<void> idle = matrices_.reuse(bytes)) return idle;
  return grow(matrices_.rounded_size(bytes), [&] { return matrices_.allocate(bytes); });
}

std::shared_ptr<void> Workspace::staging(Index bytes) {
  if (bytes == 0) return nullptr;
  if (bytes_in_flight_ > kMostPinned) wait();
  std::shared_ptr<void> block =
      bytes > kLargestPinned ? std::make_shared_for_overwrite<double[]>(divide_up(bytes, 8)) : pinned_.reuse(bytes);
  if (!block && pinned_.bytes() > 2 * kMostPinned) pinned_.release_idle();
  if (!block) block = pinned_.allocate(bytes);
  bytes_in_flight_ += bytes;
  return in_flight_.emplace_back(std::move(block));
}

void Workspace::queue_copy(void* to, const void* from, Index bytes, cudaMemcpyKind direction) {
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, direction, stream()), "copying");
}

Index Workspace::available_bytes(Index wanted) {
  if (wanted <= buffers_[static_cast<int>(Use::rows)].bytes()) return wanted;
  const Index available = measure();
  const Index most = available - std::min(kHeadroom, available / 2);
  // Rows that do not all fit are uploaded again in each pass, and larger blocks would gain nothing.
  return wanted <= most ? wanted : std::min(most, kLargestKept - (Index{1} << 20));
}

void Workspace::note_idle() noexcept {
  is_idle_ = true;
  in_flight_.clear();
  bytes_in_flight_ = 0;
}

void Workspace::finish_and_trim() noexcept {
  overlapped_upload_ = nullptr;
  // A failure here was, or will be, reported by a call that can throw.
  if (!is_idle_) cudaStreamSynchronize(stream_);
  if (second_stream_ && !is_idle_) cudaStreamSynchronize(second_stream_.get());
  note_idle();
  is_idle_ = false;  // The caller may queue work before the next call.

  pinned_.trim(kMostPinned);
  matrices_.trim(kLargestKept);
  // Under a limit, what one shape of problem left behind must not crowd out the next.
  DeviceBuffer& rows = buffers_[static_cast<int>(Use::rows)];
  if (rows.bytes() > std::min(kLargestKept, memory_limit_ / 2)) rows.release();
  const bool is_large = held() - rows.bytes() > card_bytes_ / kSharesOfCard;
  if (is_large) matrices_.release_idle();
  for (DeviceBuffer& buffer : buffers_) {
    if (&buffer != &rows && (is_large || buffer.bytes() > memory_limit_ / kSharesOfCard)) buffer.release();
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
  check(cudaStreamSynchronize(stream_), "uploading rows");
}

void Workspace::wait() {
  run_overlapped_upload();
  if (is_idle_) return;
  check(cudaStreamSynchronize(stream_), "running the queued work");
  note_idle();
}

}  // namespace linreg::cuda
