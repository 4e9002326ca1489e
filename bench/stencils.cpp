#include "stencils.hpp"

#include <array>
#include <cmath>
#include <random>

namespace linreg::bench {
namespace {

constexpr Index kPoints = 12;
using Point = std::array<double, 3>;

double dot(const Point& a, const Point& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }
Point cross(const Point& a, const Point& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}
Point unit(const Point& a) {
  const double length = std::sqrt(dot(a, a));
  return {a[0] / length, a[1] / length, a[2] / length};
}

struct Mesh {
  Mesh(const Shape& shape, Stencil kind, bool intercept)
      : cells(std::max(Index{1}, static_cast<Index>((shape.x_bytes() + shape.y_bytes()) / (32 * kPoints)))) {
    std::mt19937_64 engine(1);
    const auto draw = [&] { return std::uniform_real_distribution(-1.0, 1.0)(engine); };
    for (Index cell = 0; cell < cells; ++cell) {
      const bool is_tilted = kind == Stencil::skewed || (kind == Stencil::flat && cell % 3 == 2);
      const Point along = is_tilted ? unit({draw(), draw(), draw()}) : Point{1, 0, 0};
      const Point across = is_tilted ? unit(cross(along, {draw(), draw(), draw()})) : Point{0, 1, 0};
      const Point normal = cross(along, across);
      const double thickness = kind == Stencil::round ? 1 : kind == Stencil::flat ? 0 : std::pow(10, -3 - cell % 4);
      const double distance = kind == Stencil::skewed && intercept ? std::pow(10, cell % 7) : 0;
      const Point centre{distance * draw(), distance * draw(),
                         kind == Stencil::flat && cell % 3 == 1 ? 0.7 : distance * draw()};
      for (Index i = 0; i < kPoints; ++i) {
        const Point own{draw(), draw(), thickness * draw()};
        for (int j = 0; j < 3; ++j) x.push_back(centre[j] + dot(own, {along[j], across[j], normal[j]}));
        y.push_back(dot(own, {1, 2, 3}) + 0.1 * own[0] * own[1]);
      }
      offsets.push_back((cell + 1) * kPoints);
    }
  }

  Index cells;
  std::vector<double> x, y;
  std::vector<Index> offsets{0};
};

template <bool Intercept>
Point gradient_by_hand(const double* x, const double* y) {
  Point mean{};
  for (Index i = 0; Intercept && i < kPoints; ++i) {
    for (int j = 0; j < 3; ++j) mean[j] += x[3 * i + j] * (1.0 / kPoints);
  }
  std::array<Point, 3> gram{};
  Point products{};
  for (Index i = 0; i < kPoints; ++i) {
    const Point z{x[3 * i] - mean[0], x[3 * i + 1] - mean[1], x[3 * i + 2] - mean[2]};
    for (int j = 0; j < 3; ++j) {
      products[j] += z[j] * y[i];
      for (int l = 0; l < 3; ++l) gram[j][l] += z[j] * z[l];
    }
  }
  const double scale = 1 / dot(gram[0], cross(gram[1], gram[2]));
  return {scale * dot(products, cross(gram[1], gram[2])), scale * dot(products, cross(gram[2], gram[0])),
          scale * dot(products, cross(gram[0], gram[1]))};
}

}  // namespace

Job stencils(Data& data, Stencil kind, bool intercept) {
  return {[mesh = std::make_shared<Mesh>(data.shape, kind, intercept), intercept, &data] {
    const Index n = mesh->cells * kPoints;
    (void)fit_groups(row_major(mesh->x.data(), n, 3), column(mesh->y.data(), n), {.offsets = labels(mesh->offsets)},
                     {.intercept = intercept, .device = data.machine.device});
  }};
}

Job stencils_by_hand(Data& data, bool intercept) {
  const auto mesh = std::make_shared<Mesh>(data.shape, Stencil::round, intercept);
  return {[mesh, intercept, gradients = std::make_shared<std::vector<Point>>(mesh->cells)] {
#pragma omp parallel for
    for (Index cell = 0; cell < mesh->cells; ++cell) {
      (*gradients)[cell] = (intercept ? gradient_by_hand<true> : gradient_by_hand<false>)(&mesh->x[3 * kPoints * cell],
                                                                                          &mesh->y[kPoints * cell]);
    }
  }};
}

}  // namespace linreg::bench
