#include "models/ridge/dual_scores.hpp"

#include "backend/accuracy.hpp"
#include "backend/ridge_path.hpp"

namespace linreg {
namespace {

/// What centring and reflecting leave of a constant, as a share of the column's length.
constexpr double kReflectionNoise = 64 * kRoundoff;

/// A relation among a few rows, such as a repeated one, has an eigenvalue of zero. The rounding of its vector in the
/// other rows would be divided by the penalty alone, so it is cleared.
void clear_rounding_of_relations(const Eigenpairs& pairs, const DenseMatrix& vectors) {
  constexpr double kLeastTrueShare = 1e-22;  // Only the corrected eigenvalues are known so well.
  const double largest = pairs.values.tail<1>()[0];
  if (pairs.noise > kLeastTrueShare * largest) return;
  const Index count = (pairs.values.array() <= pairs.noise).count();
  if (count == 0) return;
  const DenseMatrix relations = vectors.share(vectors.columns(0, count));
  const double noise = kReflectionNoise * kReflectionNoise * largest / pairs.values[count];
  const Vector is_involved = (column_squares(transposed(relations)).array() > noise).cast<double>();
  vectors.backend().run(unified::Gather{relations, relations, Selected(vectors.backend(), is_involved)});
}

/// One split of the rows, centred and reflected for its training rows as B was for all.
struct Split {
  /// `gram` and `targets` have a row for each row that has weight. `order` lists those that train, and then the rest.
  Split(const DenseMatrix& gram, const DenseMatrix& targets, const RowWeights& weights, const Indices& order,
        Index trained) {
    Backend& backend = gram.backend();
    const Index n = gram.rows;
    const Index k = targets.cols;
    const DenseMatrix all = backend.allocate(n, trained + k);
    const Selected rows(backend, order);
    backend.run(unified::Gather{gram, all.columns(0, trained), rows, rows});
    backend.run(unified::Gather{targets, all.columns(trained, k), rows});
    const Index skipped = weights.reflector.size() > 0 ? 1 : 0;
    if (skipped > 0) {
      Vector roots = weights.weights(order).cwiseSqrt();
      roots /= roots.head(trained).norm();
      const DenseMatrix held = lend(backend, roots);
      const DenseMatrix top = all.share(all.block(0, 0, trained, all.cols));
      backend.gemm(-1, held, product(transposed(top), held.block(0, 0, trained, 1)).transposed(), 1, all);
      const Vector reflector = reflector_of(roots.head(trained));
      reflect(reflector, top);
      const DenseMatrix normal = lend(backend, reflector);
      const DenseMatrix left = all.share(all.columns(0, trained));
      backend.gemm(-1, product(left, normal), normal.transposed(), 1, left);
    }
    const Index rank = trained - skipped;
    training_gram = copy_of(all.share(all.block(skipped, skipped, rank, rank)));
    backend.run(unified::Symmetrize{training_gram});
    training_y = all.share(all.block(skipped, trained, rank, k));
    test_gram = all.share(all.block(trained, skipped, n - trained, rank));
    test_y = all.share(all.block(trained, trained, n - trained, k));
  }

  DenseMatrix training_gram, training_y;
  DenseMatrix test_gram, test_y;  ///< The first has the products of the test rows with the training rows.
};

/// Leaves out the directions of exact relations among the training rows. They add nothing to a prediction but their
/// rounding, over the penalty.
std::optional<ShiftedSolver> solver_without_relations(const DenseMatrix& gram) {
  const GramProduct plain = [&](const DenseMatrix& v) { return product(gram, v); };
  std::optional<Eigenpairs> pairs = eigenpairs_of(gram, INFINITY, plain);
  if (!pairs) return std::nullopt;
  const Index rank = (pairs->values.array() > pairs->noise).count();
  if (rank == 0) return std::nullopt;
  const DenseMatrix span = pairs->vectors.share(pairs->vectors.columns(gram.cols - rank, rank));
  return ShiftedSolver(gram, Eigenpairs{span, pairs->values.tail(rank), pairs->noise});
}

/// The sums of squared errors, unless the rounding of K, which is about `noise` in each row, may move them too far.
std::optional<Matrix> score_split(const Split& split, std::optional<ShiftedSolver> solver,
                                  std::span<const double> penalties, double noise) {
  if (!solver) return std::nullopt;
  Backend& backend = split.training_gram.backend();
  const Index k = split.training_y.cols;
  const Index order = split.training_y.rows;
  const auto tested = static_cast<double>(split.test_y.rows);

  // The response to a random probe, at the least penalty, shows what an error in the equations does to the predictions.
  const DenseMatrix right = backend.allocate(order, k + 1);
  backend.run(unified::Gather{split.training_y, right.columns(0, k)});
  backend.run(unified::Probes{right.col(k)});
  const DenseMatrix least = solver->solve(right, Vector::Constant(k + 1, penalties[0]));
  const double response = column_squares(product(split.test_gram, least.col(k)))[0];
  const Eigen::ArrayXd moved =
      noise * std::sqrt((response + tested) / static_cast<double>(order)) * column_squares(least).head(k).cwiseSqrt();

  const DenseMatrix sums = backend.allocate(k * std::ssize(penalties), 1);
  solver->for_each_batch(split.test_gram, split.training_y, penalties, [&](Index first, const DenseMatrix& predicted) {
    backend.run(unified::ColumnSquares{predicted, sums.block(first * k, 0, predicted.cols, 1), split.test_y});
  });
  Matrix squares = to_host(sums).reshaped(k, std::ssize(penalties));
  // The move is at random to the errors. Those under a millionth of the target's length are rounding in any case.
  const Eigen::ArrayXd errors = squares.col(0).cwiseMax(kLeastResidualShare * column_squares(split.test_y)).cwiseSqrt();
  if (!squares.allFinite() || !(moved <= kMostScoreError * std::sqrt(tested) * errors).all()) return std::nullopt;
  return squares;
}

}  // namespace

Matrix dual_leave_one_out(const DualRows& rows, const Eigenpairs& pairs, std::span<const double> penalties) {
  Backend& backend = rows.gram.backend();
  const DenseMatrix vectors = rows.unreflected(pairs.vectors);
  clear_rounding_of_relations(pairs, vectors);
  const PathErrors found =
      backend.score_path({vectors.view(backend.memory()), {}, {}}, {RidgePath::Kind::dual,
                                                                    Frame(1 + vectors.cols),
                                                                    {},
                                                                    upload(backend, pairs.filters(penalties)),
                                                                    product(transposed(pairs.vectors), rows.y)});
  return Matrix::Map(found.sums.data(), rows.y.cols, std::ssize(penalties)) / rows.weights.weights.sum();
}

Matrix dual_generalized(const DualRows& rows, const Eigenpairs& pairs, std::span<const double> penalties) {
  const DenseMatrix squared = product(transposed(rows.y), pairs.vectors);
  squared.backend().run(unified::Square{squared, squared});
  Matrix shares = pairs.filters(penalties);  // Of each direction's square, in each score.
  for (Index l = 0; l < shares.cols(); ++l) {
    const double inflation = generalized_inflation(pairs.values, penalties[l], rows.weights.weights.size(), 0);
    shares.col(l) = (penalties[l] * shares.col(l)).cwiseAbs2() * inflation / rows.weights.weights.sum();
  }
  return product_on_host(squared, shares);
}

bool score_dual_folds(const DualRows& rows, const Indices& labels, bool has_clear_rank, Scoreboard& board) {
  const RowWeights& weights = rows.weights;
  const Index n = weights.weights.size();
  std::map<Index, Indices> folds;
  for (Index i = 0; i < n; ++i) folds[labels[weights.rows[i]]].push_back(i);
  check_folds(std::ssize(folds));
  const DenseMatrix gram = rows.unreflected(transposed(rows.unreflected(rows.gram)));
  const DenseMatrix targets = rows.unreflected(rows.y);
  const Matrix y = to_host(targets);
  const double noise = kRoundoff * std::sqrt(column_squares(rows.gram).maxCoeff());
  const Eigen::ArrayXd least_variation = (kReflectionNoise * rows.sizes.norms.tail(y.cols())).array().square();

  bool drops_relations = false;
  for (const auto& [label, tested] : folds) {
    Indices order;
    std::ranges::set_difference(first_indices(n), tested, std::back_inserter(order));
    const Index trained = std::ssize(order);
    if (trained < 2) return false;
    order.insert(order.end(), tested.begin(), tested.end());
    const Split split(gram, targets, weights, order, trained);
    std::optional<Matrix> squares;
    if (!drops_relations)
      squares = score_split(split, ShiftedSolver::of(split.training_gram, board.penalties()), board.penalties(), noise);
    if (!squares && has_clear_rank) {
      drops_relations = true;
      squares = score_split(split, solver_without_relations(split.training_gram), board.penalties(), noise);
    }
    if (!squares) return false;

    const Vector roots = weights.weights(tested).cwiseSqrt();
    const double weight = roots.squaredNorm();
    Vector variances(y.cols());
    for (Index t = 0; t < y.cols(); ++t) {
      const Vector own = y.col(t)(tested);
      const double variation = (own - roots * (roots.dot(own) / weight)).squaredNorm();
      variances[t] = variation > least_variation[t] ? variation / weight : 0;
    }
    board.add({std::move(*squares), std::move(variances), weight});
  }
  return true;
}

}  // namespace linreg
