#include "models/ridge/primal_folds.hpp"

#include "backend/accuracy.hpp"
#include "base/parallel.hpp"
#include "data/checks.hpp"

namespace linreg {
namespace {

/// Between these orders, a fold's decomposition gains less from the host's threads than from leaving them to other
/// folds.
constexpr Index kLeastOrderSideBySide = 32;
constexpr Index kMostOrderSideBySide = 1024;
/// Under this share of the squares about the shift, those about the mean are rounding.
constexpr double kConstantShare = 16 * kRoundoff;

/// The moments of other sums in the same frame, as far as PrimalEquations needs them.
Moments moments_of(const Moments& all, const DenseMatrix& sums) {
  Moments some{all.frame, all.features, all.intercept};
  read_sums(sums, {}, Detail::columns, some);
  return some;
}

}  // namespace

PrimalFolds::PrimalFolds(RowPasses& passes, const RidgeOptions& ridge) : passes_(passes) {
  if (passes.is_labelled()) return;
  ranges_ = consecutive_folds(passes.rows().count(), ridge.folds);
  check_memory(workspace_of_fold_sums(ridge.folds, passes.rows()), passes.rows());
}

DenseMatrix PrimalFolds::gram(const GramRequest& request) {
  folds_ = {};
  folds_ = sum_folds(passes_, ranges_, request);
  // A fold's training rows are those before it and those after it. Nothing is subtracted, so no fold swamps the others.
  const Index count = std::ssize(folds_.items);
  const auto plus = [&](const DenseMatrix& total, const DenseMatrix& more) {
    return total.empty() || more.empty() ? (total.empty() ? more : total) : sum_of(total, more);
  };
  training_.assign(count, {});
  for (Index i = count - 1; i-- > 0;) training_[i] = plus(training_[i + 1], folds_.items[i + 1].second);
  DenseMatrix before;
  for (Index i = 0; i < count; ++i) {
    training_[i] = plus(training_[i], before);
    before = plus(before, folds_.items[i].second);
  }
  return before;
}

PrimalFolds::Outcome PrimalFolds::score_fold(const PrimalEquations& all, Index fold, std::span<const double> penalties,
                                             Backend& backend, bool from_rows, FoldScore& score) {
  const Index p = 1 + all.moments.features;
  const Index k = all.moments.targets();
  const DenseMatrix test = backend.hold(folds_.items[fold].second);
  const Vector totals = to_host(test.share(test.col(0)));
  const Vector raw = to_host(test.share(test.col(p)));
  score = {Matrix(k, penalties.size()), Vector(k), totals[0]};
  if (score.weight == 0) return Outcome::scored;
  for (Index t = 0; t < k; ++t) {
    const double centred = raw[p + t] - totals[p + t] * (totals[p + t] / score.weight);
    const bool is_constant = std::abs(centred) <= kConstantShare * raw[p + t];
    if (!is_constant && std::abs(centred) * kMostScoreError < kConstantShare * raw[p + t]) return Outcome::failed;
    score.variances[t] = is_constant ? 0 : centred / score.weight;
  }

  if (training_[fold].empty()) check_folds(1);
  const Moments moments = moments_of(all.moments, backend.hold(training_[fold]));
  if (moments.weight == 0) check_folds(1);
  Indices columns = all.columns;
  std::erase_if(columns, [&](Index j) { return moments.norm[j] == 0; });
  const PrimalEquations equations(moments, std::move(columns), all.standardized);
  std::optional<ShiftedSolver> solver =
      equations.are_in_range() ? ShiftedSolver::of(equations.gram, penalties) : std::nullopt;
  if (!solver) return Outcome::failed;

  const DenseMatrix test_gram = copy_of(test.share(test.block(0, 0, p, p)));
  backend.run(unified::Symmetrize{test_gram});
  const DenseMatrix test_cross = copy_of(test.share(test.block(p, 0, k, p).transposed()));
  const DenseMatrix test_lengths = upload(backend, raw.head(p).cwiseSqrt());
  const auto forms_of = [&](const DenseMatrix& models, const MatrixRef& cross) {
    const DenseMatrix forms = backend.allocate(models.cols, 2);
    backend.run(unified::QuadraticForms{models, product(test_gram, models), cross, test_lengths, forms});
    return to_host(forms);
  };

  // Rounding moves the equations by N E N, where N holds the columns' lengths about their shifts. What that does to the
  // fold's predictions shows in the response to a random probe, at the least penalty.
  const Vector lengths = moments.sums.raw_squares()(equations.columns).cwiseSqrt().cwiseQuotient(equations.roots);
  const DenseMatrix right = backend.allocate(lengths.size(), k + 1);
  backend.run(unified::Gather{equations.cross, right.columns(0, k)});
  backend.run(unified::Probes{right.col(k)});
  backend.run(unified::Gather{right.col(k), right.col(k), Selected(backend, lengths)});
  const DenseMatrix least = solver->solve(right, Vector::Constant(k + 1, penalties[0]));
  const double response = forms_of(equations.on_rows(least.share(least.col(k)), false), zeros(backend, p, 1))(0, 0);
  const Eigen::ArrayXd moved = all.moments.roundoff * std::sqrt(std::abs(response)) *
                               column_squares(scaled(least.share(least.columns(0, k)), lengths, {})).cwiseSqrt();

  bool keeps_digits = true;
  solver->for_each_batch({}, equations.cross, penalties, [&](Index first, const DenseMatrix& slopes) {
    const DenseMatrix models = equations.on_rows(slopes, true);
    auto squares = score.squares.middleCols(first, models.cols / k);
    if (from_rows) {
      squares = Matrix::Map(fold_residuals(passes_, ranges_, folds_.items[fold].first, moments.frame, models).data(), k,
                            squares.cols());
      return;
    }
    const Matrix forms = forms_of(models, test_cross);
    for (Index c = 0; c < models.cols; ++c) {
      const double sum = squares(c % k, c / k) = raw[p + c % k] + forms(c, 0);
      keeps_digits =
          keeps_digits && residual_squares_keep_digits(sum, std::sqrt(raw[p + c % k]), std::sqrt(forms(c, 1)));
    }
  });
  if (!score.squares.allFinite()) return Outcome::failed;
  if (!keeps_digits) return Outcome::needs_rows;
  // The move is at random to the errors. Those under a millionth of the target's length are rounding in any case.
  const Eigen::ArrayXd errors = score.squares.col(0).cwiseMax(kLeastResidualShare * raw.tail(k)).cwiseSqrt();
  const double rows = static_cast<double>(passes_.rows().count()) * score.weight / all.moments.weight;
  return (moved <= kMostScoreError * std::sqrt(std::max(1.0, rows)) * errors).all() ? Outcome::scored : Outcome::failed;
}

bool PrimalFolds::score(const PrimalEquations& all, Scoreboard& board) {
  const Index count = std::ssize(folds_.items);
  const Index order = all.gram.rows;
  const bool side_by_side =
      all.gram.memory() == Memory::host && order >= kLeastOrderSideBySide && order < kMostOrderSideBySide;
  const int parts = side_by_side ? static_cast<int>(std::min<Index>(count, passes_.local().lease().threads())) : 1;
  const std::unique_ptr<Backend> one_thread = make_host_backend(1);  // It has no state, so threads may share it.
  std::vector<FoldScore> scores(count);
  std::vector<Outcome> outcomes(count);
  for_each_part(parts, [&](int part) {
    for (Index i = part; i < count; i += parts)
      outcomes[i] =
          score_fold(all, i, board.penalties(), parts == 1 ? passes_.backend() : *one_thread, false, scores[i]);
  });
  if (std::ranges::count(outcomes, Outcome::failed) > 0) return false;
  if (std::ranges::count(outcomes, Outcome::needs_rows) > 0) passes_.count_reads(1);
  for (Index i = 0; i < count; ++i) {
    if (outcomes[i] == Outcome::needs_rows &&
        score_fold(all, i, board.penalties(), passes_.backend(), true, scores[i]) != Outcome::scored)
      return false;
    if (scores[i].weight > 0) board.add(scores[i]);
  }
  return true;
}

}  // namespace linreg
