// What stream capture, in graphs.cpp, and the rest of the emulator ask of each other.
#pragma once

#include <functional>
#include <mutex>

namespace emulator {

/// Moves the work to the graph if its stream is being captured, and returns whether it did.
bool record(void* stream, std::function<void()>& work);
/// Notes that the graphs being captured need the allocation that holds this pointer.
void record_use(const void* pointer);
/// For a call that capture forbids. If a capture is under way, it is spoilt, and this returns true.
bool breaks_capture();

std::recursive_mutex& runtime_mutex();
/// Queues or records work that is not counted as a launch.
void push(void* stream, std::function<void()> work);
/// A number that no other allocation has had, or 0 if none holds the pointer.
long allocation_number(const void* pointer);

}  // namespace emulator
