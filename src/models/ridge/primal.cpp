#include "models/ridge/primal.hpp"

#include "backend/ridge_path.hpp"
#include "data/checks.hpp"
#include "models/ridge/chosen_fits.hpp"
#include "models/ridge/primal_folds.hpp"
#include "solve/basis.hpp"
#include "solve/cholesky_qr.hpp"
#include "solve/dependencies.hpp"

namespace linreg {
namespace {

/// The longest column's square, and sums of many such, are then far from overflow and underflow.
constexpr double kLengthRange = 1e100;
/// Where the Gram matrix's rounding may move a score by more than this, a pass for a better factor is worth its cost.
constexpr double kMostErrorFromGram = 1e-10;

/// Scores by leave-one-out or by generalized cross-validation.
class Path {
 public:
  Path(RowPasses& passes, const PrimalEquations& equations, Eigenpairs pairs, std::span<const double> penalties)
      : passes_(passes),
        equations_(equations),
        moments_(equations.moments),
        pairs_(std::move(pairs)),
        penalties_(penalties),
        rows_(passes.weight_totals().rows) {}

  std::optional<Matrix> score(Validation kind) {
    const auto n = static_cast<double>(rows_);
    const double mean_divisor = std::max(1.0, n - pairs_.values.dot(pairs_.filters(penalties_.first(1)).col(0))) / n;
    double leverage_error = moments_.roundoff * amplification();
    if (!(leverage_error <= kMostErrorFromGram * mean_divisor * std::sqrt(n))) {
      if (!improve()) return std::nullopt;
      leverage_error = kRoundoff * std::sqrt(amplification());
    }
    products_ = product(transposed(pairs_.vectors), equations_.cross);
    if (kind == Validation::generalized)
      return leverage_error <= kMostScoreError * mean_divisor * n ? std::optional(generalized()) : std::nullopt;
    const PathErrors found = run_pass(RidgePath::Kind::left_out);
    if (!(leverage_error * std::sqrt(found.magnification) <= kMostScoreError * n)) return std::nullopt;
    return Matrix::Map(found.sums.data(), moments_.targets(), std::ssize(penalties_)) / moments_.weight;
  }

 private:
  /// Rounding moves G by N E N, where N holds the columns' lengths and E is of the order of the roundoff. With
  /// A = (G + penalty I)^-1, the leverage of a row x then moves by E times ||N A x||^2. This is the sum of those.
  [[nodiscard]] double amplification() const {
    const Eigen::ArrayXd squares = column_squares(scaled(pairs_.vectors, equations_.lengths, {}));
    const Eigen::ArrayXd values = pairs_.values.array().max(kRoundoff * squares);
    return ((values / (values + penalties_[0])) * (squares / (pairs_.values.array() + penalties_[0]))).sum();
  }

  /// Finds the small eigenvalues again, from a factor that has the accuracy of QR.
  bool improve() {
    const DenseMatrix r = scaled(reorthogonalise(passes_, moments_, equations_.columns).u(), {}, equations_.lengths);
    std::optional<Eigenpairs> better = eigenpairs_of(
        equations_.gram, penalties_[0], [&](const DenseMatrix& v) { return product(transposed(r), product(r, v)); });
    if (better) pairs_ = std::move(*better);
    return better.has_value();
  }

  /// The intercept is the first direction, and has no penalty.
  PathErrors run_pass(RidgePath::Kind kind) {
    Backend& backend = passes_.backend();
    const Index order = pairs_.values.size();
    const Index k = moments_.targets();
    Matrix filters(1 + order, penalties_.size());
    filters << Matrix::Constant(1, filters.cols(), 1 / moments_.weight), pairs_.filters(penalties_);
    const RidgePath path{kind, moments_.frame, zeros(backend, 1 + moments_.features, 1 + order), lend(backend, filters),
                         backend.allocate(1 + order, k)};
    if (moments_.intercept) backend.run(unified::Fill{path.basis.block(0, 0, 1, 1), 1, 1});
    backend.run(unified::Gather{equations_.on_rows(pairs_.vectors, false), path.basis.columns(1, order)});
    const Vector totals = moments_.weight * moments_.offset.tail(k);
    backend.run(unified::Gather{lend(backend, totals).transposed(), path.products.block(0, 0, 1, k)});
    backend.run(unified::Gather{products_, path.products.block(1, 0, order, k)});
    passes_.count_reads(1);
    return passes_.ask<score_local_path>(path);
  }

  /// The squared residuals come from the Gram matrix, unless that would leave them too few digits.
  Matrix generalized() {
    Backend& backend = passes_.backend();
    const Index k = moments_.targets();
    const Matrix filters = pairs_.filters(penalties_);
    const Matrix explained = filters.array() * (2 - filters.array().colwise() * pairs_.values.array());
    const DenseMatrix squared = backend.allocate(products_.rows, k);
    backend.run(unified::Square{products_, squared});
    const Vector norms = moments_.norm.tail(k);
    Matrix squares = (-product_on_host(transposed(squared), explained)).colwise() + norms.cwiseAbs2();
    const Vector solutions =
        column_squares(scaled(product(pairs_.vectors, scaled(products_, filters.col(0), {})), equations_.lengths, {}));
    if (!std::ranges::all_of(first_indices(k), [&](Index t) {
          return residual_squares_keep_digits(squares(t, 0), norms[t], std::sqrt(solutions[t]));
        }))
      squares = Matrix::Map(run_pass(RidgePath::Kind::residual).sums.data(), k, squares.cols());
    const Index spare = rows_ - pairs_.values.size() - (moments_.intercept ? 1 : 0);
    for (Index l = 0; l < squares.cols(); ++l)
      squares.col(l) *= generalized_inflation(pairs_.values, penalties_[l], rows_, spare) / moments_.weight;
    return squares;
  }

  RowPasses& passes_;
  const PrimalEquations& equations_;
  const Moments& moments_;
  Eigenpairs pairs_;
  std::span<const double> penalties_;
  Index rows_;            // That have weight.
  DenseMatrix products_;  // Of the eigenvectors with X^T S Y.
};

}  // namespace

PrimalEquations::PrimalEquations(const Moments& of, Indices chosen, bool standardize)
    : moments(of),
      columns(std::move(chosen)),
      standardized(standardize),
      roots(MinimumNormMap(moments, columns, {}, {1, standardize}).penalty_diagonal()),
      lengths(moments.norm(columns).cwiseQuotient(roots)) {
  if (!are_in_range()) return;
  Backend& backend = moments.sums.backend();
  gram = moments.sums.scaled_gram(columns, roots);
  cross = backend.allocate(gram.rows, moments.targets());
  moments.sums.centre(Selected(backend, columns, roots.cwiseInverse()), {}, moments.features, cross);
}

bool PrimalEquations::are_in_range() const {
  return !columns.empty() && lengths.allFinite() && is_within(lengths.maxCoeff(), kLengthRange);
}

DenseMatrix PrimalEquations::on_rows(const DenseMatrix& matrix, bool for_targets) const {
  Backend& backend = matrix.backend();
  DenseMatrix full = zeros(backend, 1 + moments.features, matrix.cols);
  backend.run(unified::Scatter{matrix, full.block(1, 0, moments.features, matrix.cols),
                               Selected(backend, columns, roots.cwiseInverse())});
  Matrix centres = Matrix::Zero(matrix.cols, 1);
  if (for_targets) centres = moments.offset.tail(moments.targets()).replicate(matrix.cols / moments.targets(), 1);
  const DenseMatrix intercepts = upload(backend, std::move(centres));
  const Vector offsets = moments.offset(columns).cwiseQuotient(roots);
  backend.gemm(-1, matrix.transposed(), lend(backend, offsets), 1, intercepts);
  backend.run(unified::Gather{intercepts.transposed(), full.block(0, 0, 1, matrix.cols)});
  return full;
}

PathErrors score_local_path(LocalPasses& local, const RidgePath& path) {
  PathErrors all;
  local.for_each_block({local.first_row(), local.rows().count()},
                       [&](const Rows& rows, Index /*first*/) { all.merge(local.backend().score_path(rows, path)); });
  return all;
}

std::optional<RidgeResult> search_primal(RowPasses& passes, const Options& options, const RidgeOptions& ridge) {
  check_memory(2 * workspace_of_fit(passes.rows()), passes.rows());
  std::optional<PrimalFolds> folds;
  if (has_folds(ridge)) folds.emplace(passes, ridge);
  Moments moments = measure(passes, options.intercept, Detail::gram, [&](const GramRequest& request) {
    return folds ? folds->gram(request) : passes.gram(request);
  });
  const PrimalEquations equations(moments, varying_columns(passes, moments, 0), ridge.standardize);
  if (!equations.are_in_range()) return std::nullopt;
  const double least = ridge.penalties.empty() ? 0 : std::ranges::min(ridge.penalties);
  // Given penalties that all outweigh the rounding make no use of the links.
  const bool rank_only =
      ridge.validation == Validation::none &&
      (std::sqrt(least) * equations.roots.array() >= kLeastOutweighingRoot * moments.size(equations.columns).array())
          .all();
  const Basis basis = find_basis(passes, moments, equations.columns, 0, rank_only ? BasisUse::rank : BasisUse::ridge);
  if (basis.unresolved || (least == 0 && !basis.links.empty())) return std::nullopt;

  const bool has_path = !folds && ridge.validation != Validation::none;
  std::optional<Eigenpairs> pairs;
  if (has_path || ridge.penalties.empty()) {
    pairs = eigenpairs_of(equations.gram, least, [&](const DenseMatrix& v) { return product(equations.gram, v); });
    if (!pairs || (least == 0 && pairs->values[0] <= pairs->noise)) return std::nullopt;
  }
  Scoreboard board(ridge, ridge.penalties.empty() ? usual_penalties(pairs->values) : ridge.penalties,
                   target_scales(moments), passes.rows());
  if (folds && !folds->score(equations, board)) return std::nullopt;
  if (has_path) {
    std::optional<Matrix> scores = Path(passes, equations, *pairs, board.penalties()).score(ridge.validation);
    if (!scores) return std::nullopt;
    board.set(std::move(*scores));
  }

  RidgeResult found = std::move(board).choose();
  std::optional<Model> model = fit_primal(passes, equations, basis, pairs, found.chosen);
  if (!model) return std::nullopt;
  static_cast<Result&>(found) = {std::move(*model), std::ssize(basis.kept.columns()), basis.kept.condition(),
                                 dependencies(basis, moments.features)};
  return found;
}

}  // namespace linreg
