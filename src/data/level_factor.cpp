#include "data/level_factor.hpp"

#include <Eigen/SparseCholesky>
#include <numeric>
#include <optional>

#include "base/interrupt.hpp"

namespace linreg {
namespace {

using Sparse = Eigen::SparseMatrix<double, Eigen::ColMajor, Index>;
using Triplets = std::vector<Eigen::Triplet<double, Index>>;

/// A matrix may have so many entries for each cell and level, and any may have the second figure.
constexpr Index kEntriesPerCell = 4;
constexpr Index kFreeEntries = Index{1} << 22;
/// Multiplications for each entry that is allowed. In all they cost about what a few hundred steps of iteration do.
constexpr double kWorkPerEntry = 500;
/// This share of the diagonal makes the complement definite, in spite of rounding. It is below the least eigenvalue of
/// a chain of a million levels with even weights.
constexpr double kShift = 1e-12;

/// B B^T - G G^T, where B has the root of each cell's weight at its levels, and G sums B's columns over each group.
std::optional<Sparse> assemble(const Cells& cells, Index levels, Index most_entries) {
  Sparse complement(levels, levels);
  Vector diagonal = Vector::Zero(levels);
  double work = 0;
  for (auto mover = cells.movers.begin(); mover != cells.movers.end();) {
    poll_interrupt();
    Triplets of_cells, of_groups;
    Index columns = 0;
    for (double products = 0; mover != cells.movers.end() && products < static_cast<double>(most_entries); ++mover) {
      const Index first = cells.starts[*mover];
      const Index end = cells.starts[*mover + 1];
      const double pairs = std::pow(static_cast<double>(std::min(levels, (end - first) * cells.minors)), 2);
      products += pairs;
      work += pairs;
      if (pairs > static_cast<double>(most_entries) || work > kWorkPerEntry * static_cast<double>(most_entries))
        return std::nullopt;
      const double root = std::sqrt(std::reduce(cells.weights.get() + first, cells.weights.get() + end));
      for (Index cell = first; cell < end; ++cell) {
        for (Index c = 0; c < cells.minors; ++c) {
          const Index level = cells.levels[cell * cells.minors + c];
          of_cells.emplace_back(level, columns + cell - first, std::sqrt(cells.weights[cell]));
          of_groups.emplace_back(level, columns, cells.weights[cell] / root);
          diagonal[level] += cells.weights[cell];
        }
      }
      columns += end - first;
    }
    const auto square = [&](const Triplets& entries) {
      Sparse matrix(levels, columns);
      matrix.setFromTriplets(entries.begin(), entries.end());
      return Sparse(matrix * Sparse(matrix.transpose()));
    };
    complement = complement + square(of_cells) - square(of_groups);
    if (complement.nonZeros() > most_entries) return std::nullopt;
  }
  // A level that no mover has is free, and its equation is only rounding. A huge pivot leaves it at zero.
  const Vector shifts = (diagonal.array() > 0).select(kShift * diagonal, 1 / kShift);
  return Sparse(complement + Sparse(shifts.asDiagonal()));
}

/// Counts the factor's entries by walking the elimination tree (Liu, 1986). Eigen does so too, but to the end, and
/// then allocates them.
bool has_cheap_factor(const Sparse& matrix, Index most_entries) {
  Indices parents(matrix.cols(), -1), visitors(matrix.cols()), counts(matrix.cols());
  Index entries = 0;
  double work = 0;
  for (Index j = 0; j < matrix.cols(); ++j) {
    visitors[j] = j;
    for (Sparse::InnerIterator entry(matrix, j); entry; ++entry) {
      for (Index i = entry.index(); i < j && visitors[i] != j; i = parents[i]) {
        if (parents[i] < 0) parents[i] = j;
        visitors[i] = j;
        work += static_cast<double>(counts[i]++);
        ++entries;
      }
    }
    if (entries > most_entries || work > kWorkPerEntry * static_cast<double>(most_entries)) return false;
  }
  return true;
}

}  // namespace

ComplementSolver factor_complement(const Cells& cells, Index minor_levels) {
  const Index most_entries = std::max(kFreeEntries, kEntriesPerCell * (cells.starts.back() + minor_levels));
  const std::optional<Sparse> complement = assemble(cells, minor_levels, most_entries);
  if (!complement) return {};
  Eigen::AMDOrdering<Index>::PermutationType order;
  Eigen::AMDOrdering<Index>()(*complement, order);
  const Sparse ordered = order.transpose() * Sparse(*complement * order);
  if (!has_cheap_factor(ordered, most_entries)) return {};
  poll_interrupt();
  const auto factor =
      std::make_shared<Eigen::SimplicialLDLT<Sparse, Eigen::Upper, Eigen::NaturalOrdering<Index>>>(ordered);
  if (factor->info() != Eigen::Success) return {};
  return [factor, order](const Matrix& rows) -> Matrix {
    const Matrix solved = factor->solve(Matrix((rows * order).transpose()));
    return (order * solved).transpose();
  };
}

}  // namespace linreg
