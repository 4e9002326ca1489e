// The public call of each Problem, on data that all of them share.
#pragma once

#include "trials.hpp"

namespace linreg::tuning {

struct Answer {
  std::vector<double> values;
  DeviceKind device;
  Index passes = 1;
};

/// Random values about an offset, on the host and on the GPU. Every X of their type is a view of them.
struct Values {
  Values(ElementType of_type, Index bytes);

  ElementType type;
  Index count;
  std::shared_ptr<void> host, device;
};

class Call {
 public:
  /// It makes a noisy linear target, and finds the right answer on the CPU.
  Call(const Problem& problem, const Values& values);

  /// An odd number, so that the kernels meet a partial panel.
  static Index rows_of(const Problem& problem, const Values& values) { return (values.count / problem.d - 1) | 1; }

  [[nodiscard]] Answer run(const Device& device) const { return run(device, problem_.memory); }
  /// The largest difference from the CPU's answer, as a share of its largest value.
  [[nodiscard]] double error(const Answer& answer) const;

 private:
  [[nodiscard]] Answer run(const Device& device, Memory memory) const;
  [[nodiscard]] MatrixView x(Memory memory) const;

  Problem problem_;
  const Values& values_;
  Index n_;
  Model start_;
  std::shared_ptr<void> host_y_, device_y_;
  std::vector<double> right_;
};

}  // namespace linreg::tuning
