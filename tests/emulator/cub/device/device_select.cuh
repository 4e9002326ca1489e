// CUB's selection of the first of each run, answered by a loop.
// NOLINTBEGIN(readability-identifier-naming): the names are CUB's.
#pragma once

#include "cuda_runtime.h"

namespace cub {

struct DeviceSelect {
  template <class Key, class Value, class Count>
  static cudaError_t UniqueByKey(void* scratch, std::size_t& bytes, const Key* keys, const Value* values,
                                 Key* first_keys, Value* first_values, Count* selected, Count count,
                                 cudaStream_t stream) {
    return emulator::call_algorithm(scratch, bytes, 256, {keys, values, first_keys, first_values, selected}, stream,
                                    [=] {
                                      *selected = 0;
                                      for (Count i = 0; i < count; ++i) {
                                        if (i > 0 && keys[i] == keys[i - 1]) continue;
                                        first_keys[*selected] = keys[i];
                                        first_values[(*selected)++] = values[i];
                                      }
                                    });
  }
};

}  // namespace cub
// NOLINTEND(readability-identifier-naming)
