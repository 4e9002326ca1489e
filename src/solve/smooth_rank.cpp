#include "solve/smooth_rank.hpp"

#include "solve/basis.hpp"
#include "solve/dual_findings.hpp"
#include "solve/pivoted_cholesky.hpp"
#include "solve/row_space.hpp"

namespace linreg {
namespace {

/// The Gram matrix shows six digits of the pivots. Thirteen take under this many times as many, and a few to spare.
constexpr double kLeastShownPivot = 1e-6;
constexpr double kSketchRowsForPivot = 2.25;
constexpr Index kSpareSketchRows = 12;
/// Pivots that fall smoothly come this near to the least that is shown.
constexpr double kLastShownPivot = 1e-5;
/// Each column goes into only one of the sketch's, so those must be this many times the rank for few to be lost.
constexpr Index kSketchColumnsForPivot = 4;
/// Factoring a corner of the Gram matrix that has one row for so many columns costs a fiftieth of that matrix.
constexpr Index kColumnsForCornerRow = 16;

/// More than the rank, if the Gram matrix shows pivots that fall smoothly; and else 0.
Index bound_smooth_rank(const DualRows& rows, Backend& host) {
  const Index n = rows.b.rows;
  const double longest = std::sqrt(to_host(rows.gram.share(rows.gram.diagonal())).maxCoeff());
  // Most data shows in a corner of the matrix, and on the backend, that it has too many pivots.
  const Index order = std::clamp(rows.b.cols / kColumnsForCornerRow, n / 4, n);
  const DenseMatrix corner = cholesky(copy_of(rows.gram.share(rows.gram.block(0, 0, order, order))));
  if (5 * (to_host(corner.share(corner.diagonal())).array() > kLastShownPivot * longest).count() > 4 * order) return 0;
  const PivotedCholesky pivots(to_host(rows.gram), kLeastShownPivot * longest, {}, host);
  if (pivots.rank == 0 || std::sqrt(pivots.squares[pivots.rank - 1]) > kLastShownPivot * longest) return 0;
  return std::lround(kSketchRowsForPivot * static_cast<double>(pivots.rank)) + 2 * kSpareSketchRows;
}

/// Adds each column, with a random sign, to one of `width` (Clarkson and Woodruff, 2013). It is first divided by the
/// error that it is allowed, so that no column's rounding hides another's signal.
void fold_columns(Index width, DualRows& rows, Vector& roundings, Backend& host) {
  Backend& backend = rows.b.backend();
  const Index d = rows.b.cols;
  const ColumnSizes sizes = rows.x_sizes();
  const Vector errors = roundings.cwiseProduct(sizes.typical);
  const Vector random = probe(d, host);
  const Vector allowed = kFactorNoise * sizes.norms + std::sqrt(rows.weights.weights.sum()) * errors;
  const Vector factors = (sizes.norms.array() > 0).select(random.cwiseSign().cwiseQuotient(allowed), 0.0);

  const DenseMatrix folded = zeros(backend, rows.b.rows, width);
  const DenseMatrix part = backend.allocate(rows.b.rows, width);
  Eigen::ArrayX3d squares = Eigen::ArrayX3d::Zero(width, 3);
  for (Index first = 0; first < d; first += width) {
    // Each block of columns is turned by its own random amount. Where the last one is short, it has factors of zero.
    const auto turn = static_cast<Index>(std::abs(random[first]) * static_cast<double>(d));
    Indices chosen(width);
    Vector times(width);
    for (Index i = 0; i < width; ++i) {
      const Index wanted = first + (i + turn) % width;
      const Index j = chosen[i] = std::min(wanted, d - 1);
      times[i] = wanted < d ? factors[j] : 0;
      squares.row(i) += (times[i] * Eigen::Array3d(sizes.norms[j], sizes.typical[j], errors[j])).square().transpose();
    }
    backend.run(unified::Gather{rows.b, part, {}, Selected(backend, chosen, times)});
    backend.run(unified::SubtractMultiple{folded, -1, part, folded});
  }
  rows.b = folded;
  rows.sizes = {Vector::Zero(width), squares.col(0).sqrt(), squares.col(1).sqrt()};
  roundings = squares.col(2).sqrt() * inverses_or_zeros(rows.sizes.typical).array();
}

DenseMatrix mix_rows(Index count, const DenseMatrix& b) {
  const DenseMatrix mixes = b.backend().allocate(count, b.rows);
  b.backend().run(unified::Probes{mixes});
  return product(scaled(mixes, Vector::Constant(count, 1 / std::sqrt(count)), {}), b);
}

}  // namespace

std::optional<Result> find_smooth_rank(Passes& passes, const DualRows& rows) {
  const auto halves_rows = [&](Index count) { return 2 * count <= rows.b.rows; };
  const auto halves_columns = [&](Index count) { return 2 * kSketchColumnsForPivot * count <= rows.b.cols; };
  const auto is_worth_it = [&](Index count) { return halves_rows(count) || halves_columns(count); };
  // A sketch has at least twice its spare rows, and as many again for a rank that is worth finding.
  if (rows.b.rows < 2 * kSpareSketchRows || !is_worth_it(4 * kSpareSketchRows)) return std::nullopt;
  const Index count = bound_smooth_rank(rows, passes.host());
  if (count == 0 || !is_worth_it(count) || !rows.are_even(passes)) return std::nullopt;

  DualRows sketch{rows.weights, rows.x_sizes(), rows.b, {}};
  Vector roundings = column_roundings(passes);
  if (halves_columns(count)) fold_columns(kSketchColumnsForPivot * count, sketch, roundings, passes.host());
  if (halves_rows(count)) sketch.b = mix_rows(count, sketch.b);
  std::optional<Result> found = RowSpace::find_rank_of_sketch(passes, std::move(sketch), std::move(roundings));
  if (!found || found->rank + kSpareSketchRows > count) return std::nullopt;
  found->dependencies = list_dependencies(rows.x_sizes().norms, true);
  return found;
}

}  // namespace linreg
