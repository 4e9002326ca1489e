// The problems that are timed, and their true answers.
#pragma once

#include <span>

#include "machine.hpp"

namespace linreg::bench {

/// Whether the last column is independent, equals the first, or differs from it by 1e-9.
enum class Hardness { plain, collinear, ill_conditioned };

struct Shape {
  Index n, d;
  ElementType type;
  bool by_row;
  Hardness hardness = Hardness::plain;

  bool operator==(const Shape&) const = default;
  [[nodiscard]] std::size_t x_bytes() const { return n * d * size_of(type); }
  [[nodiscard]] std::size_t y_bytes() const { return n * size_of(type); }
  [[nodiscard]] MatrixView x(const void* data, Memory memory) const {
    return {data, type, memory, n, d, by_row ? d : 1, by_row ? 1 : n};
  }
  [[nodiscard]] MatrixView y(const void* data, Memory memory) const { return {data, type, memory, n, 1, 1, n}; }
};

/// Random columns, each with its own offset and scale, and a noisy linear target; on the host and on `machine`.
class Data {
 public:
  Data(const Shape& of, Machine& on);

  /// The largest error in a term, as a share of the largest term. For plain data only.
  [[nodiscard]] double fit_error(const Model& got);
  /// The largest error in the gradient at `start`, as a share of its largest entry.
  [[nodiscard]] double gradient_error(std::span<const double> got);

  Shape shape;
  Machine& machine;
  MatrixView x, y, host_x, host_y;
  Model start;

 private:
  /// The mean of x r for each column, then the mean of r, then the mean of each column; in extended precision.
  [[nodiscard]] std::vector<long double> means(const Model& model) const;

  std::shared_ptr<void> host_x_, host_y_, placed_x_, placed_y_;
  std::vector<long double> solution_, slope_;
};

}  // namespace linreg::bench
