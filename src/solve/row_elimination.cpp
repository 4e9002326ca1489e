#include "solve/row_elimination.hpp"

#include "solve/dual_rows.hpp"
#include "solve/pivoted_cholesky.hpp"

namespace linreg {
namespace {

/// A round keeps rows whose residuals are this share of its longest row, so that their Gram matrix has ten digits.
constexpr double kLeastRoundShare = 1e-3;
/// Pivots fall smoothly while none is this many times the next.
constexpr double kLeastGap = 1e3;
/// Rows are exchanged through a copy of about this many values at a time.
constexpr Index kMostExchangedValues = Index{1} << 20;

}  // namespace

RowElimination::RowElimination(DenseMatrix b, const DenseMatrix& gram, Backend& host)
    : b_(std::move(b)), host_(host), gram_(to_host(gram)), l_(b_.rows, 0), order_(first_indices(b_.rows)) {}

double RowElimination::growth() const {
  return std::sqrt(1 + l_.bottomRows(dropped()).squaredNorm() / static_cast<double>(dropped()));
}

Matrix RowElimination::shares() const {
  return solve_normal_equations(u_, gram_.bottomLeftCorner(dropped(), rank_).transpose());
}

bool RowElimination::reduce(const Vector& allowed, int most_rounds) {
  const auto is_explained = [&] { return rank_ > 0 && (left_over_.array() <= allowed.array()).all(); };
  for (int round = 0, idle = 0; dropped() > 0 && !is_explained() && idle < 2; ++round) {
    if (round == most_rounds) return false;
    if (!std::exchange(has_whole_gram_, false)) {
      gram_.bottomRightCorner(dropped(), dropped()) =
          to_host(row_products(b_.share(b_.block(rank_, 0, dropped(), b_.cols))));
    }
    const double noise = allowed.norm() * growth() / std::sqrt(b_.rows);
    const double longest = std::sqrt(gram_.diagonal().tail(dropped()).maxCoeff());
    idle = keep_rows(std::max(noise, kLeastRoundShare * longest)) > 0 ? 0 : idle + (longest <= noise ? 2 : 1);
    if (rank_ == 0 || !has_succeeded(u_)) return false;
    eliminate();
  }
  return true;
}

/// Returns how many it kept.
Index RowElimination::keep_rows(double least_pivot) {
  Matrix schur = gram_.bottomRightCorner(dropped(), dropped());
  if (rank_ > 0) host_.gemm(-1, ref_of(gram_).block(rank_, 0, dropped(), rank_), ref_of(shares()), 1, ref_of(schur));
  const PivotedCholesky found(std::move(schur), least_pivot, {}, host_);
  if (found.rank == 0) return 0;
  for (const double square : found.squares.head(found.rank)) pivots_.push_back(std::sqrt(square));
  is_graded_ = rank_ > 0;
  move_up(found.kept());
  l_.conservativeResizeLike(Matrix::Identity(b_.rows, rank_ += found.rank));
  u_ = cholesky(upload(host_, gram()));
  return found.rank;
}

/// Brings some of the other rows to just below the kept ones, in any order.
void RowElimination::move_up(const Indices& chosen) {
  const Index end = rank_ + std::ssize(chosen);
  std::vector<bool> is_chosen(b_.rows);
  for (const Index i : chosen) is_chosen[rank_ + i] = true;
  Indices from;
  Indices to;
  for (Index up = end, down = rank_; up < b_.rows; ++up) {
    if (!is_chosen[up]) continue;
    while (is_chosen[down]) ++down;
    from.insert(from.end(), {up, down});
    to.insert(to.end(), {down, up});
    std::swap(order_[up], order_[down++]);
  }
  gram_.triangularView<Eigen::StrictlyUpper>() = gram_.transpose();
  if (from.empty()) return;
  gram_(to, Eigen::all) = Matrix(gram_(from, Eigen::all));
  gram_(Eigen::all, to) = Matrix(gram_(Eigen::all, from));
  l_(to, Eigen::all) = Matrix(l_(from, Eigen::all));

  Backend& backend = b_.backend();
  const Selected sources(backend, from);
  const Selected places(backend, to);
  const DenseMatrix copy =
      backend.allocate(std::ssize(from), std::min(b_.cols, 1 + kMostExchangedValues / std::ssize(from)));
  for (Index left = 0; left < b_.cols; left += copy.cols) {
    const MatrixRef part = b_.columns(left, std::min(copy.cols, b_.cols - left));
    backend.run(unified::Gather{part, copy.columns(0, part.cols), sources});
    backend.run(unified::Scatter{copy.columns(0, part.cols), part, places});
  }
}

/// Takes the kept rows out of the others, and measures what is left.
void RowElimination::eliminate() {
  left_over_ = Vector::Zero(b_.cols);
  if (dropped() == 0) return;
  Backend& backend = b_.backend();
  const DenseMatrix kept = b_.share(b_.block(0, 0, rank_, b_.cols));
  const DenseMatrix rest = b_.share(b_.block(rank_, 0, dropped(), b_.cols));
  const Matrix t = shares();
  l_.bottomRows(dropped()) += t.transpose();
  backend.gemm(-1, lend(backend, t).transposed(), kept, 1, rest);
  left_over_ = column_squares(rest).cwiseSqrt() / growth();
  // A product is fastest with the higher matrix on its left.
  gram_.bottomLeftCorner(dropped(), rank_) =
      to_host(dropped() > rank_ ? product(rest, kept.transposed()) : transposed(product(kept, rest.transposed())));
}

void RowElimination::finish() {
  // The dropped rows still hold the error of their shares, and this is a step of refinement for those.
  l_.bottomRows(dropped()) += shares().transpose();
  if (is_graded_ || dropped() > rank_) {
    metric_ = to_host(gram_of(transposed(inverse_of_upper(qr_triangle(upload(host_, l_))))));
    return;
  }
  // L is I above T, and Woodbury's identity leaves only a matrix with a row for each dropped one to factor.
  metric_ = Matrix::Identity(rank_, rank_);
  if (dropped() == 0) return;
  const Matrix t = l_.bottomRows(dropped());
  const DenseMatrix inner = gram_of(transposed(lend(host_, t)));
  host_.run(unified::AddConstant{inner.diagonal(), 1});
  host_.gemm(-1, ref_of(t).transposed(), ref_of(solve_normal_equations(cholesky(inner), t)), 1, ref_of(metric_));
}

bool RowElimination::falls_smoothly_to(double length) const {
  std::vector<double> pivots = pivots_;
  pivots.push_back(length * (dropped() > 0 ? growth() : 1));
  std::ranges::sort(pivots);
  return std::ranges::adjacent_find(pivots, [](double low, double high) { return high > kLeastGap * low; }) ==
         pivots.end();
}

Matrix RowElimination::expand(const Matrix& z) const {
  Matrix rows(b_.rows, z.cols());
  rows(order_, Eigen::all) = product_on_host(lend(host_, l_), z);
  return rows;
}

Matrix RowElimination::compress(const Matrix& y) const {
  const auto solve = [&](const Matrix& right) {
    return product_on_host(lend(host_, metric_),
                           product_on_host(transposed(lend(host_, l_)), right(order_, Eigen::all)));
  };
  const Matrix z = solve(y);
  return z + solve(y - expand(z));
}

Matrix RowElimination::on_given_rows(Matrix z) const {
  for (auto column : z.colwise()) l_.topRows(rank_).transpose().triangularView<Eigen::UnitUpper>().solveInPlace(column);
  Matrix rows = Matrix::Zero(b_.rows, z.cols());
  rows(Indices(order_.begin(), order_.begin() + rank_), Eigen::all) = z;
  return rows;
}

}  // namespace linreg
