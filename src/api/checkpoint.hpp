// An accumulator's checkpoint, in every version that was released. docs/formats.md has them.
//
// Each version has a sample, tests/data/accumulator-vN.bin. While the newest version is unreleased, rewrite its sample
// after any change to it:
//
//   LINREG_WRITE_SAMPLE=1 build/bin/linreg_tests --gtest_filter=Checkpoint.TheSampleOfVersion3Opens
#pragma once

#include "api/accumulator_state.hpp"
#include "base/archive.hpp"

namespace linreg {

/// In version 2, unless its factors are trapezoids.
Bytes to_checkpoint(const AccumulatorState& state);
/// Throws Error if the checkpoint is cut short, damaged, or from a later version.
AccumulatorState from_checkpoint(std::span<const std::byte> checkpoint);

}  // namespace linreg
