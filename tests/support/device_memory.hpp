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

}  // namespace linreg::test
