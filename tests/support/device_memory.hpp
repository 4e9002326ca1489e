// The tests' own use of the device. It is compiled against CUDA, against the emulator, or against nothing.
#pragma once

#include <cstddef>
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

}  // namespace linreg::test
