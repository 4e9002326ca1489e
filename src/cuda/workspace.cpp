#include "cuda/workspace.hpp"

#include <limits>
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
constexpr Index kLeastScratch = 1024;
/// Uploaded rows leave this much, or half of what there is, for the passes and for whoever else uses the GPU.
constexpr Index kHeadroom = Index{4} << 30;

}  // namespace

// A call has several buffers of this size at once, beside its matrices and uploaded rows.
Index Workspace::scratch_values_within(Index bytes) const {
  return std::clamp(bytes / 12, kLeastScratch, tuning_.largest_scratch) / Index{sizeof(double)};
}

Workspace::Workspace(int index, cudaStream_t stream, Index memory_limit, const Allocator& allocator, Tuning tuning)
    : tuning_(std::move(tuning)),
      stream_(stream),
      memory_(index, stream, allocator),
      memory_limit_(memory_limit),
      scratch_values_(scratch_values_within(0)) {
  check(cudaDeviceGetAttribute(&processors_, cudaDevAttrMultiProcessorCount, index), "querying the GPU");
  check(cudaDeviceGetAttribute(&shared_limit_, cudaDevAttrMaxSharedMemoryPerBlockOptin, index), "querying the GPU");
}

Index Workspace::Holdings::bytes() const {
  Index total = matrices.bytes();
  for (const Block& buffer : buffers) total += buffer.bytes;
  return total;
}

Index Workspace::held() const {
  Index bytes = own_.bytes() + graphs_.bytes();
  for (const Block& buffer : outgrown_) bytes += buffer.bytes;
  return bytes;
}

Index Workspace::measure() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "querying the GPU's memory");
  card_bytes_ = static_cast<Index>(total);
  // What is free on the card says nothing of what the caller's pool has left.
  const Index ceiling = has_allocator() && memory_limit_ == std::numeric_limits<Index>::max()
                            ? card_bytes_ / kSharesOfCard
                            : std::min(memory_limit_, card_bytes_);
  const Index allowed = ceiling - (held() - own_.bytes());
  const Index available = has_allocator() ? allowed : std::min(allowed, own_.bytes() + static_cast<Index>(free));
  scratch_values_ = scratch_values_within(available);
  is_measured_ = true;
  is_cramped_ = 2 * scratch_values_ <= scratch_values_within(allowed);
  return available;
}

void Workspace::resize_scratch() {
  if (is_measured_ && !is_cramped_) return;
  const Index before = is_measured_ ? scratch_values_ : 0;
  measure();
  // Following each small change in what is free would make warm calls allocate.
  if (is_cramped_ && scratch_values_ < 2 * before) scratch_values_ = before;
}

void Workspace::begin_call(Pace pace) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream_, &capture), "asking whether the stream is being captured");
  pace_ = pace;
  is_captured_ = capture != cudaStreamCaptureStatusNone;
  if (!is_queued()) refuse_captured_wait();
  if (is_captured_) return;
  order_after_other_threads();
  resize_scratch();
}

// The handle cudaStreamPerThread means another stream in each thread, and so does not order their use of the buffers.
void Workspace::order_after_other_threads() {
  if (stream_ != cudaStreamPerThread) return;
  const std::thread::id self = std::this_thread::get_id();
  if (queued_by_ != std::thread::id() && queued_by_ != self) check(cudaDeviceSynchronize(), "running the queued work");
  queued_by_ = is_queued() ? self : std::thread::id();
}

void Workspace::refuse_captured_wait() const {
  if (!is_captured_) return;
  fail(ErrorCode::invalid_argument,
       "the Device's stream is being captured, and this call would wait for it: a graph can hold only queued calls");
}

void Workspace::refuse_cold_capture() const {
  if (!is_captured_) return;
  fail(ErrorCode::invalid_argument,
       "the call needs memory that it cannot allocate while its stream is being captured: make the same call on the "
       "same Device once, just before the capture");
}

Block Workspace::grow(Index bytes) {
  if (held() + bytes > memory_limit_) own_.matrices.release_idle();
  if (held() + bytes > memory_limit_) {
    fail(ErrorCode::out_of_memory, "the call needs at least ", size_in_words(static_cast<double>(held() + bytes)),
         " on the GPU, and the Device's limit is ", size_in_words(static_cast<double>(memory_limit_)));
  }
  is_idle_ = false;  // The caller's allocator may queue work.
  try {
    return memory_.allocate(bytes);
  } catch (const Error& error) {
    is_measured_ = false;
    const Index before = own_.matrices.bytes();
    own_.matrices.release_idle();
    if (error.code() != ErrorCode::out_of_memory || own_.matrices.bytes() == before) throw;
    return memory_.allocate(bytes);
  }
}

void* Workspace::reserve_bytes(Use use, Index bytes) {
  if (is_captured_) return reserve_for_graph(use, bytes);
  Block& buffer = own_[use];
  if (bytes <= buffer.bytes) return buffer.data.get();
  // Graphs that are captured at ever larger sizes each keep a buffer. Doubling bounds the sum of those.
  if (const Index captured = graphs_[use].bytes; is_queued() && bytes > captured)
    bytes = std::max(bytes, std::min(2 * captured, scratch_values_ * Index{sizeof(double)}));
  // The caller's allocator orders a block only on the Device's own stream.
  const bool is_aside = has_allocator() && second_stream_ && stream_ == second_stream_.get();
  if (is_aside) check(cudaStreamSynchronize(stream_), "uploading rows");
  buffer = {};
  buffer = grow(bytes);
  if (is_aside) check(cudaStreamSynchronize(memory_.stream()), "running the queued work");
  return buffer.data.get();
}

void* Workspace::reserve_for_graph(Use use, Index bytes) {
  Block& buffer = graphs_[use];
  if (bytes > buffer.bytes) {
    if (bytes > own_[use].bytes) refuse_cold_capture();
    if (buffer.data) outgrown_.push_back(buffer);
    buffer = std::exchange(own_[use], {});
  }
  return buffer.data.get();
}

std::shared_ptr<void> Workspace::allocate(Index bytes) {
  if (bytes == 0) return nullptr;
  std::shared_ptr<void> block = (is_captured_ ? graphs_ : own_).matrices.reuse(bytes);
  if (!block && is_captured_) block = graphs_.matrices.take_from(own_.matrices, bytes);
  if (block) return block;
  refuse_cold_capture();
  return own_.matrices.add(grow(Pool::rounded_size(bytes)));
}

std::shared_ptr<void> Workspace::allocate_for_caller(Index bytes) {
  refuse_cold_capture();
  is_idle_ = false;
  return bytes == 0 ? nullptr : memory_.allocate(bytes).data;
}

std::shared_ptr<void> Workspace::staging(Index bytes) {
  if (bytes == 0) return nullptr;
  refuse_captured_wait();  // A graph would copy from or to this memory long after it was reused.
  if (bytes_in_flight_ > kMostPinned) wait();
  std::shared_ptr<void> block =
      bytes > kLargestPinned ? std::make_shared_for_overwrite<double[]>(divide_up(bytes, 8)) : pinned_.reuse(bytes);
  if (!block && pinned_.bytes() > 2 * kMostPinned) pinned_.release_idle();
  if (!block) block = pinned_.add(allocate_pinned(Pool::rounded_size(bytes)));
  bytes_in_flight_ += bytes;
  return in_flight_.emplace_back(std::move(block));
}

void Workspace::queue_copy(void* to, const void* from, Index bytes, cudaMemcpyKind direction) {
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, direction, stream()), "copying");
}

Index Workspace::available_bytes(Index wanted) {
  if (wanted <= own_[Use::rows].bytes) return wanted;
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
  if (is_queued()) {
    is_idle_ = false;
    return;
  }
  // A failure here was, or will be, reported by a call that can throw.
  if (!is_idle_) cudaStreamSynchronize(stream_);
  if (second_stream_ && !is_idle_) cudaStreamSynchronize(second_stream_.get());
  note_idle();
  is_idle_ = false;  // The caller may queue work before the next call.

  pinned_.trim(kMostPinned);
  own_.matrices.trim(kLargestKept);
  // Under a limit, what one shape of problem left behind must not crowd out the next.
  Block& rows = own_[Use::rows];
  if (rows.bytes > std::min(kLargestKept, memory_limit_ / 2)) rows = {};
  const bool is_large = own_.bytes() - rows.bytes > card_bytes_ / kSharesOfCard;
  if (is_large) own_.matrices.release_idle();
  for (Block& buffer : own_.buffers) {
    if (&buffer != &rows && (is_large || buffer.bytes > memory_limit_ / kSharesOfCard)) buffer = {};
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
  refuse_captured_wait();
  run_overlapped_upload();
  if (is_idle_) return;
  check(cudaStreamSynchronize(stream_), "running the queued work");
  note_idle();
}

}  // namespace linreg::cuda
