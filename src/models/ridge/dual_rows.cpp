#include "models/ridge/dual_rows.hpp"

#include "solve/gram_sums.hpp"

namespace linreg {
namespace {

/// The share of K that the ordinary columns make must stay well above its rounding, or it would hide their rank.
constexpr double kMostLengthRatio = 1e6;

bool are_even(const Vector& norms) {
  std::vector<double> lengths = to_vector(norms);
  std::erase(lengths, 0.0);
  if (lengths.empty()) return false;
  const auto middle = lengths.begin() + std::ssize(lengths) / 2;
  std::ranges::nth_element(lengths, middle);
  return norms.maxCoeff() <= kMostLengthRatio * *middle;
}

}  // namespace

Vector reflector_of(const Vector& roots) {
  Vector reflector;
  set_reflector(roots, reflector);
  return reflector;
}

void reflect(const Vector& reflector, const DenseMatrix& matrix) {
  const DenseMatrix normal = lend(matrix.backend(), reflector);
  matrix.backend().gemm(-1, normal, product(transposed(matrix), normal).transposed(), 1, matrix);
}

std::optional<DualRows> DualRows::of(Passes& passes, bool intercept) {
  Backend& backend = passes.backend();
  const Index d = passes.rows().x.cols;
  const Index k = passes.rows().y.cols;
  DenseMatrix values = passes.copy_rows(backend);
  const Vector given = to_host(values.share(values.col(0)));
  Indices kept = first_indices(values.rows);
  std::erase_if(kept, [&](Index i) { return given[i] == 0; });
  const Index n = std::ssize(kept);
  const Vector s = given(kept);
  if (n < 3 || !are_even_weights(s)) return std::nullopt;
  if (n < values.rows) {
    if (!column_squares(values).allFinite()) return std::nullopt;
    const DenseMatrix all = std::exchange(values, backend.allocate(n, values.cols));
    backend.run(unified::Gather{all, values, Selected(backend, kept)});
  }

  DualRows rows{{std::move(kept), s, intercept ? reflector_of(s.cwiseSqrt()) : Vector()}, {}, {}, {}, {}};
  rows.sizes = rows.weights.centre(values.share(values.columns(1, d + k)));
  if (!rows.sizes.are_in_range() || !are_even(rows.sizes.norms.head(d))) return std::nullopt;
  const Index order = intercept ? n - 1 : n;
  rows.b = values.share(values.block(n - order, 1, order, d));
  rows.y = values.share(values.block(n - order, 1 + d, order, k));
  const Rows turned{rows.b.transposed().view(backend.memory()), {}, {}};
  rows.gram = GramSums(backend.gram(turned, {Frame(1 + order), 1 + order}), false).scaled_gram(first_indices(order));
  return rows;
}

GramProduct DualRows::gram_product() const {
  return [this](const DenseMatrix& v) { return product(b, product(transposed(b), v)); };
}

DenseMatrix DualRows::unreflected(const DenseMatrix& matrix) const {
  Backend& backend = matrix.backend();
  const Index n = weights.weights.size();
  DenseMatrix full = zeros(backend, n, matrix.cols);
  backend.run(unified::Gather{matrix, full.block(n - matrix.rows, 0, matrix.rows, matrix.cols)});
  if (n > matrix.rows) reflect(weights.reflector, full);
  return full;
}

}  // namespace linreg
