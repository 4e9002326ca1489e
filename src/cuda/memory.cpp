#include "cuda/memory.hpp"

#include <cstdint>

namespace linreg::cuda {
namespace {

/// That of malloc, and of the widest load that a kernel can make.
constexpr std::uintptr_t kLeastAlignment = 16;
/// The caller's allocator is asked for multiples of this, so that a simple arena keeps its blocks aligned.
constexpr Index kGranule = 256;

std::string in_words(Index bytes) { return size_in_words(static_cast<double>(bytes)); }

}  // namespace

Block allocate_pinned(Index bytes) {
  void* fresh = nullptr;
  check(cudaMallocHost(&fresh, bytes), join("allocating ", in_words(bytes), " of pinned host memory").c_str());
  return {{fresh, Destroyer<cudaFreeHost>()}, bytes};
}

DeviceMemory::DeviceMemory(int index, cudaStream_t stream, const Allocator& allocator)
    : index_(index),
      stream_(stream),
      allocator_(allocator.allocate ? std::make_shared<Allocator>(allocator) : nullptr) {}

Block DeviceMemory::allocate(Index bytes) const {
  if (has_allocator()) return allocate_from_caller(bytes);
  void* fresh = nullptr;
  check(cudaMalloc(&fresh, bytes), join("allocating ", in_words(bytes), " on the GPU").c_str());
  return {{fresh, Destroyer<cudaFree>()}, bytes};
}

Block DeviceMemory::allocate_from_caller(Index bytes) const {
  const Index asked = round_up(std::max(bytes, Index{1}), kGranule);
  void* fresh = nullptr;
  std::string reason = "it returned null";
  try {
    fresh = allocator_->allocate(asked, stream_);
  } catch (const std::exception& error) {
    reason = error.what();
  } catch (...) {
    reason = "it threw an exception";
  }
  if (fresh == nullptr) {
    cudaGetLastError();  // If the allocator shares our runtime, its failure must not resurface in a later call.
    fail(ErrorCode::out_of_memory, "the Device's allocator refused ", in_words(asked), " on the GPU (", reason,
         "); if its pool is small, give the Device a memory limit");
  }
  const auto give_back = [*this, asked](void* block) noexcept {
    const CurrentDevice current(index_);
    allocator_->deallocate(block, asked, stream_);
  };
  Block block{{fresh, give_back}, bytes};
  cudaPointerAttributes found{};
  check(cudaPointerGetAttributes(&found, fresh), "asking where a pointer lies");
  if (found.type == cudaMemoryTypeUnregistered || (found.type == cudaMemoryTypeDevice && found.device != index_)) {
    fail(ErrorCode::invalid_argument, "the Device's allocator returned memory that is not on GPU ", index_);
  }
  if (reinterpret_cast<std::uintptr_t>(fresh) % kLeastAlignment != 0) {
    fail(ErrorCode::invalid_argument, "the Device's allocator returned a block that is not aligned to ",
         kLeastAlignment, " bytes");
  }
  return block;
}

}  // namespace linreg::cuda
