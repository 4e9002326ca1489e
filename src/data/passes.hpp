#pragma once

#include "backend/backend.hpp"

namespace linreg {

struct NoWeight : Error {
  NoWeight() : Error(ErrorCode::invalid_data, "all weights are zero") {}
};

/// All that the closed form sees of a problem: sums over its rows, wherever they lie and whether or not they still
/// exist. Each means what it means in Backend.
class Passes {
 public:
  virtual ~Passes() = default;

  /// For the shape and the types alone.
  [[nodiscard]] virtual const Rows& rows() const = 0;
  /// How often X has been read.
  [[nodiscard]] virtual Index count() const = 0;
  [[nodiscard]] virtual DeviceKind device() const = 0;
  [[nodiscard]] virtual double gram_error() const = 0;
  /// How many host threads the call may use.
  [[nodiscard]] virtual int threads() const = 0;

  /// The chosen rows of [s X Y], column after column.
  virtual std::vector<double> sample(std::span<const Index> chosen) = 0;
  virtual std::vector<double> gram(const GramRequest& request) = 0;
  /// Empty if the rows no longer exist.
  virtual std::vector<double> gradient(std::span<const double> coefficients, bool subtract_y) = 0;
  virtual std::vector<DoubleDouble> exact_gradient(const Frame& frame, const Combinations& residuals) = 0;
  /// Scan::largest. Throws Error, with the row and column, for a bad value; or NoWeight.
  virtual std::vector<double> scan() = 0;
  /// This reads the weights alone.
  virtual WeightTotals weight_totals() = 0;
  virtual bool cholesky(Index order, std::span<double> h, std::span<double> b) = 0;
};

}  // namespace linreg
