// The fit of an easy group from its Gram matrix, and the test that it is easy. It is the one-pass fit, with an explicit
// inverse in place of estimates. Shared by host and device code.
#pragma once

#include <linreg/reasons.hpp>

#include "backend/accuracy.hpp"
#include "backend/rank_rule.hpp"

namespace linreg {

/// Whether columns that leave this share of the squares of a column of ones unexplained may span a constant. It only
/// spares most data the rank rule, so it is generous: a thousandth is far above any rounding.
constexpr bool may_be_constant(double unexplained, double tolerance) { return !(unexplained > 1e-3 + 4 * tolerance); }

/// The most columns of Z, and the most rows, of a group that the host solves in a lane of a vector, whatever its rank.
/// The rank rule judges a column by all of so many rows, and by a sample of more.
inline constexpr int kMostLaneColumns = 16;
inline constexpr int kMostLaneRows = 255;

/// A relation does without a term if its residual then grows by less than this factor, and stays within the rounding.
inline constexpr double kMostSpareGrowth = 100;
/// Most exact relations are sums and differences. A coefficient is guessed to be one of this many bits if it lies
/// within so many roundings of that.
inline constexpr int kSimpleBits = 12;
inline constexpr double kSimpleRoundings = 64;

/// What all groups of a call share, and the layout of a group's record.
struct SmallFit {
  int d, k;
  double ridge;
  bool intercept;
  bool statistics;
  double tolerance;  ///< The larger of the input's rounding and the caller's rank tolerance.
  double rank_tolerance = 0;

  /// The coefficients come first. Standard errors, R^2 and the reasons for NaN are there only with `statistics`.
  [[nodiscard]] constexpr int intercepts() const { return d * k; }
  [[nodiscard]] constexpr int rank() const { return intercepts() + k; }
  [[nodiscard]] constexpr int rows() const { return rank() + 1; }
  [[nodiscard]] constexpr int status() const { return rank() + 2; }
  [[nodiscard]] constexpr int std_errors() const { return rank() + 3; }
  [[nodiscard]] constexpr int intercept_std_errors() const { return std_errors() + d * k; }
  [[nodiscard]] constexpr int r_squared() const { return intercept_std_errors() + k; }
  [[nodiscard]] constexpr int reasons() const { return r_squared() + k; }
  [[nodiscard]] constexpr int record_size() const { return statistics ? reasons() + 1 : std_errors(); }
  [[nodiscard]] constexpr int scratch_size() const { return 5 * (1 + d + k); }

  [[nodiscard]] constexpr bool suits_lanes() const { return ridge == 0 && !statistics && d < kMostLaneColumns; }

  /// Without `intercept`, groups are not shifted. With it, by the mean of this many first rows.
  static constexpr int kShiftRows = 4;

  /// The i-th of those, in the group from `first` to `end`. The group's first row that the mask keeps stands in for any
  /// that it leaves out.
  LINREG_HOST_DEVICE static Index shift_row(const Rows& rows, Index first, Index end, Index i) {
    const auto is_out = [&](Index row) { return rows.masked && is_left_out(element(rows.weights, row, 0)); };
    while (first + 1 < end && is_out(first)) ++first;
    const Index row = first + i < end ? first + i : end - 1;
    return is_out(row) ? first : row;
  }
};

/// The rows of a group that have weight.
struct CountedRows {
  double count = 0;
  double exponents = 0;  ///< The sum of those of their weights.

  LINREG_HOST_DEVICE void add(double weight) {
    count += weight > 0 ? 1 : 0;
    exponents += weight > 0 ? exponent_of(weight) : 0;
  }
  /// The geometric mean, to within a factor of two. A few heavy rows do not move it far.
  [[nodiscard]] LINREG_HOST_DEVICE double ordinary_weight() const { return ::exp2(exponents / count); }
};

/// The Crew of SmallSolver on the host.
struct OneThread {
  template <class F>
  static void each(int rows, int cols, F f) {
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < cols; ++j) f(i, j);
    }
  }

  template <class F>
  static void lower(int order, F f) {
    for (int i = 0; i < order; ++i) {
      for (int j = 0; j <= i; ++j) f(i, j);
    }
  }
};

/// `g` is the Gram matrix of Z - shift, row-major with m columns, of which the first p rows' upper part and the
/// diagonal count. It is overwritten. `Crew::each(rows, cols, f)` calls f(i, j) for all pairs, on any number of
/// threads, which all make the same calls and wait for each other before and after. `Crew::lower(order, f)` does
/// so for j <= i.
template <class Crew>
class SmallSolver {
 public:
  LINREG_HOST_DEVICE SmallSolver(const SmallFit& fit, double* g, const double* shift, double* scratch)
      : fit_(fit),
        d_(fit.d),
        m_(1 + fit.d + fit.k),
        g_(g),
        shift_(shift),
        weight_(g[0]),
        norm_(scratch),
        raw_(norm_ + m_),
        centre_(raw_ + m_),
        first_(centre_ + m_),
        second_(first_ + m_) {}

  /// Fills in the record, but for the count of rows. Returns false if the answer might miss the accuracy contract,
  /// or the rank might not be full; the record is then unspecified.
  LINREG_HOST_DEVICE bool solve(const CountedRows& rows, double* record) {
    const double counted = rows.count;
    if (counted <= d_ + (fit_.intercept ? 1 : 0) && fit_.statistics) return false;
    if (!centre()) return false;
    // The rank is judged without the ridge. Any relation leaves a residual of at least 1 / sqrt(trace).
    if (!invert(0)) return false;
    double trace = 0;
    double ratios = 0;
    for (int j = 1; j <= d_; ++j) {
      trace += inverse(j, j);
      ratios += 1 + square(centre_[j] / norm_[j]) * weight_;
    }
    if (!(trace * cancelled_ < kMostTrace)) return false;
    if (!rules_out_dependence(::sqrt(trace), fit_.tolerance * ::sqrt(ratios))) return false;
    if (fit_.statistics && !fit_.intercept && may_span_constant()) return false;
    if (fit_.ridge > 0 && !invert(fit_.ridge)) return false;

    find_sensitivity();
    sensitivity_ *= excess_of_peaks(weight_ / counted, rows.ordinary_weight());
    for (int t = 0; t < fit_.k; ++t) {
      if (!solve_target(t, counted, record)) return false;
    }
    Crew::each(1, 1, [&](int /*i*/, int /*j*/) {
      record[fit_.rank()] = d_;
      record[fit_.status()] = 0;
      if (!fit_.statistics) return;
      record[fit_.reasons()] = (fit_.intercept ? 0 : static_cast<double>(Reason::no_intercept)) +
                               (fit_.ridge > 0 ? static_cast<double>(Reason::penalised) : 0);
    });
    return true;
  }

  // What other targets need of a solved group. Columns are counted as in Z.

  /// As in `normal_equations_error`.
  [[nodiscard]] double sensitivity() const { return sensitivity_; }
  /// The length that scales a column in H.
  [[nodiscard]] double length(int j) const { return 1 / at(j, 0); }
  [[nodiscard]] double root_mean_square(int j) const { return ::sqrt(square(centre_[j]) + square(norm_[j]) / weight_); }
  /// Row j of the row-major square `map`, times (Z - shift)^T S y, is coefficient j of the fit of y.
  void write_map(double* map) const {
    const int p = 1 + d_;
    const double share = fit_.intercept ? 1 / weight_ : 0;
    for (int l = 0; l < p; ++l) map[l] = l == 0 ? share : 0;
    for (int j = 1; j < p; ++j) {
      double* const row = map + Index{j} * p;
      row[0] = 0;
      for (int l = 1; l < p; ++l) {
        row[l] = inverse(j, l) * at(j, 0) * at(l, 0);
        row[0] -= row[l] * at(0, l) * share;
      }
      for (int l = 0; l < p; ++l) map[l] -= centre_[j] * row[l];
    }
  }

 private:
  /// An explicit inverse errs by the roundoff times its trace, and standard errors need nine digits of it.
  static constexpr double kMostTrace = 1e7;
  /// The shift from a few rows may miss the mean. Centring may then cancel two digits of a column's squares at most.
  static constexpr double kMostCancellation = 100;

  LINREG_HOST_DEVICE static double square(double value) { return value * value; }
  LINREG_HOST_DEVICE static double larger(double a, double b) { return a > b ? a : b; }
  [[nodiscard]] LINREG_HOST_DEVICE double& at(int i, int j) const { return g_[i * m_ + j]; }
  /// H^-1 lies on and below the diagonal, and the centred Gram matrix stays above it.
  [[nodiscard]] LINREG_HOST_DEVICE double inverse(int i, int j) const { return i < j ? at(j, i) : at(i, j); }

  LINREG_HOST_DEVICE bool centre() {
    if (!is_within(weight_, kWeightRange)) return false;
    const double share = fit_.intercept ? 1 / weight_ : 0;
    Crew::each(1, m_ - 1, [&](int /*i*/, int column) {
      const int j = 1 + column;
      raw_[j] = at(j, j);
      norm_[j] = at(j, j) - at(0, j) * at(0, j) * share;
      centre_[j] = shift_[j] + at(0, j) * share;
    });
    cancelled_ = 1;
    for (int j = 1; j < m_; ++j) {
      if (!is_within(norm_[j], square(kMagnitudeRange)) || !(raw_[j] < kMostCancellation * norm_[j])) return false;
      if (raw_[j] > cancelled_ * norm_[j]) cancelled_ = raw_[j] / norm_[j];
    }
    Crew::each(1, m_ - 1, [&](int /*i*/, int j) { norm_[1 + j] = ::sqrt(norm_[1 + j]); });
    Crew::each(d_, m_ - 1, [&](int i, int j) {
      if (j > i) at(1 + i, 1 + j) -= at(0, 1 + i) * at(0, 1 + j) * share;
    });
    return true;
  }

  /// Scales the penalised Gram matrix to H, with a unit diagonal, and inverts that by the sweep operator (Goodnight,
  /// 1979). Column 0 keeps the scales.
  LINREG_HOST_DEVICE bool invert(double ridge) {
    Crew::each(1, d_, [&](int /*i*/, int j) {
      at(1 + j, 0) = ridge > 0 ? 1 / ::sqrt(square(norm_[1 + j]) + ridge) : 1 / norm_[1 + j];
    });
    Crew::lower(
        d_, [&](int i, int j) { at(1 + i, 1 + j) = i == j ? -1 : -at(1 + j, 1 + i) * at(1 + i, 0) * at(1 + j, 0); });
    for (int p = 1; p <= d_; ++p) {
      const double pivot = -at(p, p);
      if (!(pivot * kMostTrace > 1)) return false;
      const double reciprocal = 1 / pivot;
      Crew::each(1, d_, [&](int /*i*/, int j) { first_[1 + j] = inverse(p, 1 + j); });
      Crew::lower(d_, [&](int i, int j) { at(1 + i, 1 + j) += first_[1 + i] * reciprocal * first_[1 + j]; });
      Crew::each(1, d_, [&](int /*i*/, int column) {
        const int j = 1 + column;
        (j < p ? at(p, j) : at(j, p)) = j == p ? reciprocal : first_[j] * reciprocal;
      });
    }
    return true;
  }

  /// R^2 would then measure y about its mean, which `summarize` decides.
  LINREG_HOST_DEVICE bool may_span_constant() {
    Crew::each(1, d_, [&](int /*i*/, int row) {
      double sum = 0;
      for (int j = 1; j <= d_; ++j) sum += inverse(1 + row, j) * at(0, j) * at(j, 0);
      second_[1 + row] = sum * at(0, 1 + row) * at(1 + row, 0);
    });
    double explained = 0;
    for (int j = 1; j <= d_; ++j) explained += second_[j];
    return may_be_constant(1 - explained / weight_, fit_.tolerance);
  }

  /// As in TriangularFactor: the most that rounding in the scaled equations moves a term or the intercept.
  LINREG_HOST_DEVICE void find_sensitivity() {
    const double root = ::sqrt(weight_);
    Crew::each(1, d_, [&](int /*i*/, int row) {
      const int i = 1 + row;
      double squares = 0;
      double to_intercept = 0;
      for (int j = 1; j <= d_; ++j) {
        squares += square(inverse(i, j));
        to_intercept += inverse(i, j) * centre_[j] * at(j, 0);
      }
      first_[i] = squares * square(estimated_peak(centre_[i], norm_[i] / root) * at(i, 0));
      second_[i] = to_intercept;
    });
    double most = 0;
    double of_intercept = 0;
    intercept_variance_ = 1 / weight_;
    for (int j = 1; j <= d_; ++j) {
      most = larger(most, first_[j]);
      of_intercept += square(second_[j]);
      intercept_variance_ += second_[j] * centre_[j] * at(j, 0);
    }
    sensitivity_ = kRoundoff * cancelled_ * ::sqrt(larger(most, of_intercept));
  }

  LINREG_HOST_DEVICE bool solve_target(int t, double counted, double* record) {
    const int y = 1 + d_ + t;
    Crew::each(1, d_, [&](int /*i*/, int row) {
      double sum = 0;
      for (int j = 1; j <= d_; ++j) sum += inverse(1 + row, j) * at(j, y) * at(j, 0);
      record[t * d_ + row] = first_[1 + row] = sum * at(1 + row, 0);
    });
    double b = centre_[y];
    double largest = square(centre_[y]) + square(norm_[y]) / weight_;
    double length = 0;
    double squares = square(norm_[y]);
    for (int j = 1; j <= d_; ++j) {
      const double w = first_[j];
      b -= w * centre_[j];
      largest = larger(largest, square(w * centre_[j]));
      length += w * w * (square(norm_[j]) + fit_.ridge);
      squares -= w * (at(j, y) + fit_.ridge * w);
    }
    const double solution_norm = ::sqrt(length);
    const double error = normal_equations_error(sensitivity_, norm_[y], solution_norm);
    if (!meets_contract(error, ::sqrt(larger(largest, b * b)))) return false;
    if (fit_.statistics && !residual_squares_keep_digits(squares, norm_[y], solution_norm)) return false;

    const double variance = fit_.ridge > 0 ? kUnknown : squares / (counted - d_ - (fit_.intercept ? 1 : 0));
    Crew::each(1, fit_.statistics ? 1 + d_ : 1, [&](int /*i*/, int j) {
      if (j > 0) record[fit_.std_errors() + t * d_ + j - 1] = ::sqrt(variance * inverse(j, j)) * at(j, 0);
      if (j == 0) record[fit_.intercepts() + t] = b;
      if (j > 0 || !fit_.statistics) return;
      record[fit_.intercept_std_errors() + t] = fit_.intercept ? ::sqrt(variance * intercept_variance_) : kUnknown;
      record[fit_.r_squared() + t] = 1 - squares / square(norm_[y]);
    });
    return true;
  }

  const SmallFit& fit_;
  int d_, m_;
  double* g_;
  const double* shift_;
  double weight_;
  double *norm_, *raw_, *centre_, *first_, *second_;
  double cancelled_ = 1;  // The most that centring has shrunk a column's squares.
  double sensitivity_ = 0;
  double intercept_variance_ = 0;
};

}  // namespace linreg
