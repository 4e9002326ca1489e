#include "models/ridge/shifted_solver.hpp"

#include "base/interrupt.hpp"

namespace linreg {
namespace {

/// Down to this share of the largest, one eigenproblem leaves a value ten digits.
constexpr double kResolvedShare = 1e-6;
/// One correction takes a vector's error towards the largest ones to about 1e-26. Under this share of their values,
/// that would show in its own.
constexpr double kLeastShare = 1e-24;
/// The error of an eigenvalue, as a share of the largest in its eigenproblem, with a wide margin.
constexpr double kEigenvalueNoise = 64 * kRoundoff;
/// An eigenproblem took as long as 12 to 20 Cholesky factors, at orders from 200 to 2,000.
constexpr std::size_t kFactorsPerEigenproblem = 12;
/// So many models are made at a time, which bounds the memory that they and their predictions take.
constexpr Index kModelsPerBatch = 512;

Vector diagonalise(const DenseMatrix& symmetric) {
  const DenseMatrix values = symmetric.backend().allocate(symmetric.rows, 1);
  symmetric.backend().syevd(symmetric, values);
  return map_of(fetch(values));
}

}  // namespace

Matrix Eigenpairs::filters(std::span<const double> penalties) const {
  return Matrix::NullaryExpr(values.size(), std::ssize(penalties),
                             [&](Index j, Index l) { return 1 / (values[j] + penalties[l]); });
}

// The correction is Gram-Schmidt in the inner product of G, and the smaller eigenproblem is a Rayleigh-Ritz step
// (Parlett, The Symmetric Eigenvalue Problem, chapter 11). Both cost in proportion to the number of small values.
std::optional<Eigenpairs> eigenpairs_of(const DenseMatrix& gram, double least_penalty, const GramProduct& times_gram) {
  Backend& backend = gram.backend();
  const Index order = gram.rows;
  const DenseMatrix vectors = copy_of(gram);
  Vector values = diagonalise(vectors);
  if (!values.allFinite()) return std::nullopt;
  const double least = kLeastShare * values[order - 1];
  Index open = order;  // The vectors from here on are final.
  while (values[open - 1] > least) {
    const Index small = (values.head(open).array() + least_penalty < kResolvedShare * values[open - 1]).count();
    if (small == 0) break;
    open = small;
    const DenseMatrix some = vectors.share(vectors.columns(0, open));
    const DenseMatrix others = vectors.share(vectors.columns(open, order - open));
    const DenseMatrix overlaps = product(transposed(others), times_gram(some));
    backend.gemm(-1, others, scaled(overlaps, values.tail(order - open).cwiseInverse(), {}), 1, some);
    const DenseMatrix rotation = product(transposed(some), times_gram(some));
    backend.run(unified::Symmetrize{rotation});
    values.head(open) = diagonalise(rotation);
    backend.run(unified::Gather{product(some, rotation), some});
  }
  const double noise = std::max(kEigenvalueNoise * values.head(open).cwiseAbs().maxCoeff(), least);
  if (!values.allFinite() || (values[0] <= least && least_penalty > 0 && least > kMostScoreError * least_penalty))
    return std::nullopt;
  return Eigenpairs{vectors, values.cwiseMax(0), noise};
}

std::optional<ShiftedSolver> ShiftedSolver::of(const DenseMatrix& gram, std::span<const double> penalties,
                                               const GramProduct& times_gram) {
  if (places_of(penalties).size() <= kFactorsPerEigenproblem) return ShiftedSolver(gram, std::nullopt);
  const GramProduct plain = [&](const DenseMatrix& v) { return product(gram, v); };
  std::optional<Eigenpairs> pairs = eigenpairs_of(gram, std::ranges::min(penalties), times_gram ? times_gram : plain);
  return pairs ? std::optional(ShiftedSolver(gram, std::move(pairs))) : std::nullopt;
}

DenseMatrix ShiftedSolver::solve_by_cholesky(const DenseMatrix& b, double penalty) {
  Backend& backend = gram_.backend();
  if (std::exchange(factored_penalty_, penalty) != penalty) {
    factor_ = {};
    const DenseMatrix shifted = copy_of(gram_);
    backend.run(unified::AddConstant{shifted.diagonal(), penalty});
    factor_ = cholesky(shifted);
  }
  DenseMatrix x = copy_of(b);
  backend.potrs(factor_, x);
  return x;
}

DenseMatrix ShiftedSolver::solve(const DenseMatrix& b, const Vector& penalties) {
  Backend& backend = gram_.backend();
  if (pairs_) {
    const DenseMatrix rotated = product(transposed(pairs_->vectors), b);
    backend.run(unified::DivideByShifted{rotated, lend(backend, pairs_->values), lend(backend, penalties)});
    return product(pairs_->vectors, rotated);
  }
  DenseMatrix x = backend.allocate(b.rows, b.cols);
  for (const auto& [penalty, places] : places_of(span_of(penalties))) {
    const Selected columns(backend, places);
    const DenseMatrix some = backend.allocate(b.rows, std::ssize(places));
    backend.run(unified::Gather{b, some, {}, columns});
    backend.run(unified::Scatter{solve_by_cholesky(some, penalty), x, {}, columns});
  }
  return x;
}

// One step of refinement in the working precision makes the backward error componentwise (Skeel, 1980).
DenseMatrix ShiftedSolver::solve_stably(const DenseMatrix& b, const Vector& penalties) {
  DenseMatrix x = solve(b, penalties);
  if (!pairs_) return x;
  const DenseMatrix residuals = sum_of(b, scaled(x, {}, -penalties));
  gram_.backend().gemm(-1, gram_, x, 1, residuals);
  return sum_of(x, solve(residuals, penalties));
}

void ShiftedSolver::for_each_batch(const DenseMatrix& left, const DenseMatrix& b, std::span<const double> penalties,
                                   const std::function<void(Index, const DenseMatrix&)>& visit) {
  Backend& backend = gram_.backend();
  if (!pairs_) {
    for (Index l = 0; l < std::ssize(penalties); ++l) {
      const DenseMatrix x = solve_by_cholesky(b, penalties[l]);
      visit(l, left.empty() ? x : product(left, x));
    }
    return;
  }
  const DenseMatrix directions = left.empty() ? pairs_->vectors : product(left, pairs_->vectors);
  const DenseMatrix products = product(transposed(pairs_->vectors), b);
  const DenseMatrix values = lend(backend, pairs_->values);
  const Index batch = std::max(Index{1}, kModelsPerBatch / b.cols);
  for (Index first = 0; first < std::ssize(penalties); first += batch) {
    poll_interrupt();
    const Index count = std::min(batch, std::ssize(penalties) - first);
    const DenseMatrix coefficients = backend.allocate(products.rows, count * b.cols);
    backend.run(unified::RidgeCoefficients{products, values, lend(backend, Vector::Map(&penalties[first], count)),
                                           coefficients});
    visit(first, product(directions, coefficients));
  }
}

DenseMatrix sum_of(const DenseMatrix& a, const DenseMatrix& b) {
  DenseMatrix total = copy_of(a);
  a.backend().run(unified::Accumulate{b, total});
  return total;
}

}  // namespace linreg
