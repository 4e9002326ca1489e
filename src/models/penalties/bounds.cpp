#include "models/penalties/bounds.hpp"

#include "base/errors.hpp"

namespace linreg::penalties {

void check_range(const std::vector<double>& values, const char* name, double least, double most) {
  const auto bad = std::ranges::find_if(values, [&](double value) { return !(value >= least && value <= most); });
  if (bad == values.end()) return;
  fail(ErrorCode::invalid_argument, name, " cannot be ", *bad,
       values.size() > 1 ? join(", as value ", bad - values.begin(), " is (counting from 0)") : "");
}

ColumnList::ColumnList(const std::vector<double>& values, const char* name, double absent, Index features,
                       Index targets, double least, double most)
    : values_(values), absent_(absent), features_(features) {
  const Index count = std::ssize(values);
  if (count > 1 && count != features && count != features * targets) {
    fail(ErrorCode::invalid_argument, "X has ", features, " columns, but ", name, " is given ", count,
         " times: give one, one for each column, or that for each target");
  }
  check_range(values, name, least, most);
}

Bounds::Bounds(const std::vector<double>& lower, const std::vector<double>& upper, bool positive, Index features,
               Index targets)
    : lower_(lower, "a lower bound", -kInfinity, features, targets, -kInfinity, kLargestNumber),
      upper_(upper, "an upper bound", kInfinity, features, targets, -kLargestNumber, kInfinity),
      floor_(positive ? 0 : -kInfinity) {
  const bool by_target = std::max(std::ssize(lower), std::ssize(upper)) > features;
  for (Index t = 0; t < (by_target ? targets : 1); ++t) {
    for (Index j = 0; j < features; ++j) {
      const double low = this->lower(j, t);
      const double high = this->upper(j, t);
      are_all_infinite_ = are_all_infinite_ && low == -kInfinity && high == kInfinity;
      if (low <= high) continue;
      fail(ErrorCode::invalid_argument, "the bounds of column ", j, by_target ? join(" for target ", t) : "",
           " (counting from 0) cross: the lower is ", low, low > lower_.at(j, t) ? ", to be positive," : "",
           " and the upper is ", high);
    }
  }
}

Terms Bounds::terms(const Units& units, Index t) const {
  Terms found(units.features);
  for (Index j = 0; j < units.features; ++j) {
    const double ratio = units.ratio(j, t);
    if (!std::isnormal(ratio))
      fail(ErrorCode::overflow, "the coefficient of column ", j, " (counting from 0) is out of the range of f64");
    found[j].lower = lower(j, t) * ratio;
    found[j].upper = upper(j, t) * ratio;
  }
  return found;
}

double Bounds::coefficient(const Units& units, Index j, Index t, double v) const {
  const double ratio = units.ratio(j, t);
  const double low = lower(j, t);
  const double high = upper(j, t);
  return v == low * ratio ? low : v == high * ratio ? high : v == 0 ? 0 : std::clamp(v / ratio, low, high);
}

void Bounds::write(const Units& units, Index t, const double* v, Model& model, Index place) const {
  const Index d = units.features;
  DoubleDouble intercept = units.centres[d + t];
  for (Index j = 0; j < d; ++j) {
    const double w = model.coefficients[place * d + j] = coefficient(units, j, t, v[j]);
    if (w != 0) intercept -= units.centres[j] * w;
  }
  // A coefficient that is not finite leaves the intercept so, even where its centre is zero.
  if (!std::isfinite(model.intercepts[place] = rounded(intercept)))
    fail(ErrorCode::overflow, "a coefficient or the intercept is too large for f64");
}

}  // namespace linreg::penalties
