#pragma once

#include <climits>

#include "base/views.hpp"
#include "data.hpp"

namespace linreg::bench {

/// Values of the data's type, on its machine.
class Array {
 public:
  Array(Data& data, Index count, double value)
      : machine_(&data.machine),
        type_(data.shape.type),
        count_(count),
        memory_(machine_->allocate(count * size_of(type_))) {
    if (count > INT_MAX) throw std::length_error("BLAS takes fewer than 2^31 rows");
    with_float_type(type_, [&](auto type) {
      const std::vector<decltype(type)> values(count, static_cast<decltype(type)>(value));
      machine_->copy(at(), values.data(), count * sizeof(type));
    });
  }

  [[nodiscard]] void* at(Index index = 0) const { return static_cast<char*>(memory_.get()) + index * size_of(type_); }

  [[nodiscard]] std::vector<double> read() const {
    return with_float_type(type_, [&](auto type) {
      std::vector<decltype(type)> values(count_);
      machine_->copy(values.data(), at(), count_ * sizeof(type));
      return std::vector<double>(values.begin(), values.end());
    });
  }

 private:
  Machine* machine_;
  ElementType type_;
  Index count_;
  std::shared_ptr<void> memory_;
};

}  // namespace linreg::bench
