#include "models/ridge/scoreboard.hpp"

#include "base/views.hpp"
#include "data/checks.hpp"

namespace linreg {
namespace {

constexpr int kUsualPenalties = 50;

void append(std::vector<double>& to, const Matrix& values) {
  to.insert(to.end(), values.data(), values.data() + values.size());
}

}  // namespace

void check_folds(Index with_weight) {
  if (with_weight < 2)
    fail(ErrorCode::invalid_data, "k-fold validation needs two folds that have weight, and there is ", with_weight);
}

std::vector<double> usual_penalties(const Vector& squares) {
  const double least = squares.size() > 0 ? 1e-4 * squares.minCoeff() : 1;
  const double most = squares.size() > 0 ? 1e2 * squares.maxCoeff() : 1;
  return to_vector(Eigen::ArrayXd::LinSpaced(kUsualPenalties, std::log(least), std::log(most)).exp());
}

double generalized_inflation(const Vector& squares, double penalty, Index rows, Index spare_rows) {
  const double free =
      (static_cast<double>(spare_rows) + (penalty / (squares.array() + penalty)).sum()) / static_cast<double>(rows);
  return free > 0 ? 1 / free / free : kUnknown;
}

Scoreboard::Scoreboard(const RidgeOptions& ridge, std::vector<double> penalties, Vector scales, const Rows& rows)
    : ridge_(ridge), scales_(std::move(scales)), order_(first_indices(std::ssize(penalties))) {
  out_.penalties = std::move(penalties);
  std::ranges::stable_sort(order_, {}, [&](Index l) { return out_.penalties[l]; });
  for (const Index l : order_) ascending_.push_back(out_.penalties[l]);
  if (ridge.validation == Validation::none) return;
  const auto each = static_cast<double>(ridge.keep_path ? rows.x.cols + 2 : 2);
  check_memory(each * static_cast<double>(std::ssize(order_) * scales_.size()), rows);
  scores_ = Matrix::Zero(scales_.size(), std::ssize(order_));
  if (has_folds(ridge)) total_ = 0;
}

Matrix Scoreboard::in_given_order(const Matrix& scores) const {
  Matrix given(scores.rows(), scores.cols());
  for (Index l = 0; l < given.cols(); ++l) given.col(order_[l]) = scores.col(l);
  return given;
}

Matrix Scoreboard::in_callers_units(const Matrix& squares) const {
  return (squares.array().colwise() / scales_.array()).colwise() / scales_.array();
}

void Scoreboard::add(const FoldScore& fold) {
  const Matrix means = fold.squares / fold.weight;
  append(out_.fold_variances, in_callers_units(fold.variances));
  if (ridge_.validation == Validation::k_fold) {
    scores_ += fold.squares;
    total_ += fold.weight;
    return append(out_.fold_scores, in_given_order(in_callers_units(means)));
  }
  const Matrix shares = Matrix::NullaryExpr(means.rows(), means.cols(), [&](Index t, Index l) {
    return fold.variances[t] > 0 ? means(t, l) / fold.variances[t] : static_cast<double>(means(t, l) != 0);
  });
  scores_ += shares;
  ++total_;
  append(out_.fold_scores, in_given_order(shares));
}

RidgeResult Scoreboard::choose() && {
  if (ridge_.validation == Validation::none) {
    out_.chosen = out_.penalties;
    return std::move(out_);
  }
  const Matrix scores = in_given_order(scores_ / total_);
  const bool has_units = ridge_.validation != Validation::k_fold_r_squared;
  out_.scores = to_vector(has_units ? in_callers_units(scores) : scores);
  // The targets are added up in the units of the largest.
  Vector shares = Vector::Ones(scales_.size());
  if (has_units) shares = (scales_.minCoeff() / scales_.array()).square();
  const auto best_of = [&](const Eigen::ArrayXd& some) {
    Index best = 0;
    if (some.isNaN().select(INFINITY, some).minCoeff(&best) == INFINITY && ascending_.front() < ascending_.back())
      fail(ErrorCode::overflow, "no penalty has a finite score: rescale y, or add rows");
    return out_.penalties[best];
  };
  if (!ridge_.per_target) out_.chosen.assign(scores.rows(), best_of((shares.asDiagonal() * scores).colwise().sum()));
  for (Index t = 0; t < scores.rows() && ridge_.per_target; ++t) out_.chosen.push_back(best_of(scores.row(t)));
  out_.at_edge = ascending_.front() < ascending_.back() && std::ranges::any_of(out_.chosen, [&](double chosen) {
                   return chosen > 0 && (chosen == ascending_.front() || chosen == ascending_.back());
                 });
  return std::move(out_);
}

}  // namespace linreg
