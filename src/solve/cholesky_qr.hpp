// Ways to get a factor of the centred X, each as accurate as the data calls for.
#pragma once

#include <optional>

#include "solve/triangular_factor.hpp"

namespace linreg {

/// The Cholesky factor of a Gram matrix, and the solutions that came with it.
struct Solved {
  TriangularFactor triangle;
  Matrix solutions;  ///< One column for each target.
};

/// Solves the normal equations of `columns`, with the squares of `penalty` added to their diagonal, on the backend.
/// Gives nothing if they are too ill-conditioned for refinement to converge from that factor.
std::optional<Solved> solve_gram(Passes& passes, const Moments& moments, const Indices& columns, const Vector& penalty);

/// A factor with the accuracy of Householder QR, by shifted CholeskyQR: up to three more passes, each on X R^-1 for
/// the best R so far. The columns may be dependent.
TriangularFactor reorthogonalise(Passes& passes, const Moments& moments, const Indices& columns);

/// The weighted, centred rows themselves, with unit columns: a smaller factor than any triangle when n <= d.
/// Fills in `moments.cross`.
Matrix centred_rows(Passes& passes, Moments& moments, const Indices& columns);

}  // namespace linreg
