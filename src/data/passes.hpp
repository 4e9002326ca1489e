#pragma once

#include "backend/algebra.hpp"

namespace linreg {

struct NoWeight : Error {
  NoWeight() : Error(ErrorCode::invalid_data, "all weights are zero") {}
};

/// All that a solver sees of a problem: sums over its rows, wherever they lie and whether or not they still exist.
/// A pass means what it means in Backend.
class Passes {
 public:
  virtual ~Passes() = default;

  /// For the shape and the types alone.
  [[nodiscard]] virtual const Rows& rows() const = 0;
  /// Whether the caller's rows can still be read, and not only their factor or rows that were derived from them.
  [[nodiscard]] virtual bool has_rows() const = 0;
  /// For derived rows, whose digits say nothing of their rounding: the weighted length of the errors in each column
  /// of X. Otherwise it is empty.
  [[nodiscard]] virtual std::span<const double> column_noise() const { return {}; }
  /// How often X has been read.
  [[nodiscard]] virtual Index count() const = 0;
  [[nodiscard]] virtual double gram_error() const = 0;
  /// The backend that holds the matrices of requests and answers.
  [[nodiscard]] virtual Backend& backend() const = 0;
  /// The host's backend, for rare and serial steps such as pivoting.
  [[nodiscard]] virtual Backend& host() const = 0;
  [[nodiscard]] DeviceKind device() const {
    return backend().memory() == Memory::host ? DeviceKind::cpu : DeviceKind::cuda;
  }

  /// A shift for each column of Z that is near its mean, at next to no cost.
  virtual DenseMatrix typical_row() = 0;
  /// For each column of [X Y], from so many of the rows, or from those that a factor has noted.
  virtual std::vector<ColumnDigits> digits(Index sampled_rows) = 0;
  /// The chosen rows of [s X Y], as a matrix of `into`, which is one of the two backends above.
  virtual DenseMatrix sample(std::span<const Index> chosen, Backend& into) = 0;
  virtual DenseMatrix gram(const GramRequest& request) = 0;
  /// Empty if the rows no longer exist.
  virtual std::vector<double> gradient(std::span<const double> coefficients, bool subtract_y) = 0;
  virtual DoubleDoubles exact_gradient(const Frame& frame, const Combinations& residuals) = 0;
  /// Only while the rows exist.
  virtual std::vector<WorstRow> worst_rows(const Frame& frame, const Combinations& residuals,
                                           std::span<const double> allowances) = 0;
  /// Scan::largest. Throws Error, with the row and column, for a bad value; or NoWeight.
  virtual std::vector<double> scan() = 0;
  /// This reads the weights alone.
  virtual WeightTotals weight_totals() = 0;

  /// All rows of [s X Y].
  DenseMatrix copy_rows(Backend& into) { return sample(first_indices(rows().count()), into); }
};

}  // namespace linreg
