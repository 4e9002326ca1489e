#pragma once

#include "backend/algebra.hpp"

namespace linreg {

/// The answer to a GramRequest, which stays on its backend. Parts of the centred Gram matrix are made from it there as
/// they are needed. Columns are those of [X Y], numbered from 0.
class GramSums {
 public:
  GramSums() = default;
  /// `shift` is the request's, if it had one.
  GramSums(DenseMatrix sums, bool intercept, const MatrixRef& shift = {})
      : sums_(std::move(sums)), columns_(sums_.backend().allocate(sums_.rows, 3)) {
    backend().run(unified::ColumnMoments{sums_, shift, intercept, columns_});
  }

  [[nodiscard]] Backend& backend() const { return sums_.backend(); }
  /// Whether the request was for more than the column of ones.
  [[nodiscard]] bool has_gram() const { return sums_.cols > 2; }
  /// As unified::ColumnMoments gives them.
  [[nodiscard]] const DenseMatrix& column_moments() const { return columns_; }
  /// The weighted sum of each column of Z, the ones first, as the frame shifts it.
  [[nodiscard]] Vector column_sums() const { return map_of(fetch(sums_.share(sums_.col(0)))); }
  /// The sum of the squares of each column, before centring.
  [[nodiscard]] Vector raw_squares() const {
    return map_of(fetch(sums_.share(sums_.block(1, sums_.cols - 1, sums_.rows - 1, 1))));
  }

  /// As unified::CentredGram.
  void centre(const unified::Selection& rows, const unified::Selection& cols, Index first_col,
              const MatrixRef& out) const {
    backend().run(unified::CentredGram{sums_, columns_.col(1), out, rows, cols, first_col});
  }

  /// The centred Gram matrix of some columns of X, each divided by its `norm` if there are any.
  [[nodiscard]] DenseMatrix scaled_gram(const Indices& columns, const Vector& norm = {}) const {
    const Selected chosen(backend(), columns, norm.cwiseInverse());
    DenseMatrix gram = backend().allocate(std::ssize(columns), std::ssize(columns));
    centre(chosen, chosen, 0, gram);
    return gram;
  }

 private:
  DenseMatrix sums_, columns_;
};

}  // namespace linreg
