// The tests' own use of the device. It is compiled against CUDA, against the emulator, or against nothing.
#pragma once

#include <linreg/device.hpp>

#include <cstddef>
#include <functional>
#include <memory>

namespace linreg::test {

/// Whether this program's device is the emulator.
extern const bool kEmulated;

std::shared_ptr<void> copy_to_device(const void* from, std::size_t bytes);
void copy_from_device(void* to, const void* from, std::size_t bytes);
/// A stream that does not wait for the default one.
std::shared_ptr<void> make_stream();
/// Queues a copy on the device, behind work that takes a while. Keep the result until the stream has finished.
std::shared_ptr<void> queue_late_copy(void* to, const void* from, std::size_t bytes, void* stream);
/// Leaves none free until the result is dropped.
std::shared_ptr<void> take_all_device_memory();
/// Copies from the host, once all streams have finished.
void overwrite_on_device(void* to, const void* from, std::size_t bytes);
void wait_for(void* stream);
/// Captures what `calls` queues on the stream, and returns a function that launches that graph on a stream. Throws if
/// the capture was spoilt.
std::function<void(void* stream)> capture(void* stream, const std::function<void()>& calls);
/// cudaMallocAsync and cudaFreeAsync.
Allocator stream_ordered_allocator();

}  // namespace linreg::test
