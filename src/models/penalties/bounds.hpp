// The caller's values for each column, and the way between the caller's coefficients and a design's.
#pragma once

#include <linreg/model.hpp>

#include "models/penalties/design.hpp"
#include "models/penalties/term.hpp"

namespace linreg::penalties {

/// A list with no value, one for all columns, one for each, or that for each target. It borrows the values.
class ColumnList {
 public:
  /// Throws Error for any other length, and for a value under `least` or over `most`.
  ColumnList(const std::vector<double>& values, const char* name, double absent, Index features, Index targets,
             double least, double most);

  [[nodiscard]] double at(Index j, Index t) const {
    return values_.empty() ? absent_ : values_[(t * features_ + j) % values_.size()];
  }

 private:
  const std::vector<double>& values_;
  double absent_;
  Index features_;
};

/// Throws Error unless all lie from `least` to `most`, which NaN does not.
void check_range(const std::vector<double>& values, const char* name, double least, double most);

inline constexpr double kLargestNumber = std::numeric_limits<double>::max();

class Bounds {
 public:
  /// Throws Error for bounds that cross.
  Bounds(const std::vector<double>& lower, const std::vector<double>& upper, bool positive, Index features,
         Index targets);

  [[nodiscard]] double lower(Index j, Index t) const { return std::max(lower_.at(j, t), floor_); }
  [[nodiscard]] double upper(Index j, Index t) const { return upper_.at(j, t); }
  [[nodiscard]] bool are_all_infinite() const { return are_all_infinite_; }

  /// Terms that hold the bounds alone.
  [[nodiscard]] Terms terms(const Units& units, Index t) const;
  /// The caller's coefficient, which is exactly at a bound if `v` is.
  [[nodiscard]] double coefficient(const Units& units, Index j, Index t, double v) const;
  /// Writes target t's coefficients, and their intercept, to this place among the model's targets. Throws Error if
  /// they overflow.
  void write(const Units& units, Index t, const double* v, Model& model, Index place) const;

 private:
  ColumnList lower_, upper_;
  double floor_;
  bool are_all_infinite_ = true;
};

inline Model zero_model(Index features, Index targets) {
  return {std::vector<double>(features * targets), std::vector<double>(targets)};
}

}  // namespace linreg::penalties
