#include "data/level_equations.hpp"

#include <numeric>

#include "base/errors.hpp"
#include "base/parallel.hpp"

namespace linreg {
namespace {

/// The iteration ends when the residual is this share of the column's length. The coefficients err by its square.
constexpr double kTolerance = 1e-13;
/// The complement is singular, and rounding leaves its equations a little inconsistent. Past that floor the residual
/// grows again. So once it has been under the first of these, growth by the second ends the iteration too.
constexpr double kHighestFloor = 1e-10;
constexpr double kMostGrowth = 100;
/// Exact arithmetic needs at most a step for each level. Rounding delays that, the more so for uneven weights.
constexpr Index kMostStepsPerLevel = 20;
constexpr Index kSpareSteps = 1000;
/// Well-connected panels need far fewer steps than this, and so never pay for trying a factor.
constexpr Index kStepsBeforeFactor = 100;
/// The factor leaves a few eigenvalues for each of these steps to find. Each solve with it is to gain so many digits.
constexpr Index kMostStepsWithFactor = 200;
constexpr double kGainWithFactor = 1e-6;
/// A diagonal entry of the complement is a difference, and is not trusted below this share of its level's weight.
constexpr double kLeastDiagonalShare = 1e-10;

/// A thread repays waking it, and adding up its own sums, from about so many cells and so many for each level.
constexpr Index kCellsPerThread = Index{1} << 14;
constexpr Index kCellsPerLevel = 2;
/// The cells of so many groups stay in cache while each strip of columns passes over them.
constexpr Index kGroupsTogether = 128;
/// The sort asks for a row's place this many rows before it is needed.
constexpr Index kRowsAhead = 16;

template <int Width>
using Strip = Eigen::Array<double, Width, 1>;
template <int Width>
using WidthOf = std::integral_constant<int, Width>;

/// Calls `visit(width, top)` for strips that cover the rows from `top` to `end` exactly, the widest first.
template <int Width = 8, class F>
void for_each_strip(Index top, Index end, F visit) {
  // A single row would cost a whole pass over the cells, so it joins the last strip.
  for (; top + Width <= end && top + Width + 1 != end; top += Width) visit(WidthOf<Width>(), top);
  if (top + Width + 1 == end) return visit(WidthOf<Width + 1>(), top);
  if constexpr (Width > 1) for_each_strip<Width / 2>(top, end, visit);
}

Eigen::ArrayXd row_products(const Matrix& a, const Matrix& b) {
  Eigen::ArrayXd sums = Eigen::ArrayXd::Zero(a.rows());
  for (Index j = 0; j < a.cols(); ++j) sums += a.col(j).array() * b.col(j).array();
  return sums;
}

}  // namespace

LevelEquations::LevelEquations(std::span<const Category> categories, Index rows, const MatrixView& weights,
                               double weight_scale, const Lease& lease)
    : threads_(lease.threads()) {
  cells_.minors = std::ssize(categories) - 1;
  const auto major = std::ranges::max_element(categories, {}, &Category::levels);
  Index levels = 0;
  for (const Category& category : categories) {
    if (&category == &*major) major_ = {levels, category.levels()};
    for (Index level = 0; level < category.levels() && &category != &*major; ++level)
      minor_levels_.push_back(levels + level);
    levels += category.levels();
  }
  if (std::ssize(minor_levels_) > std::numeric_limits<LevelCode>::max())
    fail(ErrorCode::invalid_argument, "the categories besides the largest have more than 2^31 levels");
  level_weights_.setZero(levels);
  double* totals = level_weights_.data();
  for (const Category& category : categories) {
    for (Index level = 0; level < category.levels() && weights.cols == 0; ++level)
      totals[level] = static_cast<double>(category.counts[level]) * weight_scale;
    for (Index i = 0; i < rows && weights.cols > 0; ++i)
      totals[category.codes[i]] += element(weights, i, 0) * weight_scale;
    totals += category.levels();
  }
  if (cells_.minors == 0) return;
  list_cells(categories, rows, weights, weight_scale, lease.host());
  merge_cells(weights.cols > 0, weight_scale);
}

// A counting sort by major level, which leaves a cell for each row.
void LevelEquations::list_cells(std::span<const Category> categories, Index rows, const MatrixView& weights,
                                double weight_scale, Backend& host) {
  const Category& major = *std::ranges::max_element(categories, {}, &Category::levels);
  cells_.starts.resize(major.levels() + 1);
  std::inclusive_scan(major.counts.begin(), major.counts.end(), cells_.starts.begin() + 1);
  cells_.levels = allocate_on_host<LevelCode>(host, cells_.starts.back() * cells_.minors);
  cells_.weights = allocate_on_host<double>(host, cells_.starts.back());
  Index column = 0;
  Index first_level = 0;
  for (const Category& category : categories) {
    if (&category == &major) continue;
    Indices next = cells_.starts;
    const LevelCode* const groups = major.codes.get();
    const LevelCode* const codes = category.codes.get();
    LevelCode* const levels = cells_.levels.get() + column;
    const Index minors = cells_.minors;
    const bool takes_weights = column == 0 && weights.cols > 0;
    for (Index i = 0; i < rows; ++i) {
      if (i + 2 * kRowsAhead < rows) {
        __builtin_prefetch(&next[groups[i + 2 * kRowsAhead]]);
        __builtin_prefetch(levels + next[groups[i + kRowsAhead]] * minors);
      }
      if (!has_weight(weights, i)) continue;
      const Index cell = next[groups[i]]++;
      levels[cell * minors] = static_cast<LevelCode>(first_level + codes[i]);
      if (takes_weights) cells_.weights[cell] = element(weights, i, 0) * weight_scale;
    }
    ++column;
    first_level += category.levels();
    poll_interrupt();
  }
}

// A cell joins its group's latest one with the same first minor level, if all their levels agree.
void LevelEquations::merge_cells(bool has_weights, double weight_scale) {
  LevelCode* const levels = cells_.levels.get();
  double* const weights = cells_.weights.get();
  const Index minors = cells_.minors;
  Indices latest(minor_levels_.size(), -1);
  Vector diagonal = Vector::Zero(std::ssize(minor_levels_));
  Index kept = 0;
  for (Index group = 0, cell = 0; group < major_.count; ++group) {
    const Index first = cells_.starts[group] = kept;
    for (const Index end = cells_.starts[group + 1]; cell < end; ++cell) {
      const double weight = has_weights ? weights[cell] : weight_scale;
      const LevelCode* const own = levels + cell * minors;
      Index& twin = latest[own[0]];
      if (twin >= first && (minors == 1 || std::equal(own, own + minors, levels + twin * minors))) {
        weights[twin] += weight;
        continue;
      }
      for (Index c = 0; c < minors; ++c) levels[kept * minors + c] = own[c];
      weights[kept] = weight;
      twin = kept++;
    }
    const double total = level_weights_[major_.first + group];
    if (kept - first < 2 || total == 0) continue;
    cells_.movers.push_back(group);
    const double inverse = 1 / total;
    for (Index at = first; at < kept; ++at) {
      const double entry = weights[at] * (1 - weights[at] * inverse);
      for (Index c = 0; c < minors; ++c) diagonal[levels[at * minors + c]] += entry;
    }
  }
  cells_.starts.back() = kept;
  const Vector floors = kLeastDiagonalShare * level_weights_(minor_levels_);
  preconditioner_ = (diagonal.array() > 0).select(diagonal.cwiseMax(floors).cwiseInverse(), 0.0);
}

/// Calls `visit(width, top, group, sums)` for each strip of `height` rows and each of the `groups`. Returns the total
/// of the `sums`, which have a column for each minor level.
template <class Visit>
Matrix LevelEquations::sweep(const Indices& groups, Index height, Visit visit) const {
  const Index count = std::ssize(groups);
  const Index cells = cells_.starts.back() / major_.count * count;
  const Index parts =
      std::clamp<Index>(cells / std::max(kCellsPerThread, kCellsPerLevel * std::ssize(minor_levels_)), 1, threads_);
  std::vector<Matrix> sums(parts);
  for_each_part(static_cast<int>(parts), [&](int part) {
    sums[part].setZero(height, std::ssize(minor_levels_));
    const Index end = count * (part + 1) / parts;
    for (Index first = count * part / parts; first < end; first += kGroupsTogether) {
      for_each_strip(0, height, [&](auto width, Index top) {
        for (Index at = first; at < std::min(end, first + kGroupsTogether); ++at)
          visit(width, top, groups[at], sums[part]);
      });
    }
  });
  for (Index part = 1; part < parts; ++part) sums[0] += sums[part];
  return std::move(sums[0]);
}

/// The weighted mean over a group's cells of the sum of their minor levels' values.
template <int Width>
Eigen::Array<double, Width, 1> LevelEquations::gather(Index group, const Matrix& minor, Index top) const {
  Strip<Width> sum = Strip<Width>::Zero();
  const double* const values = minor.data() + top;
  for (Index c = 0; c < cells_.minors; ++c) {
    for (Index cell = cells_.starts[group]; cell < cells_.starts[group + 1]; ++cell)
      sum += cells_.weights[cell] * Strip<Width>::Map(values + cells_.levels[cell * cells_.minors + c] * minor.rows());
  }
  const double total = level_weights_[major_.first + group];
  return sum * (total > 0 ? 1 / total : 0);
}

Matrix LevelEquations::times_complement(const Matrix& minor) const {
  const auto with_minors = [&](auto minors) {
    return sweep(cells_.movers, minor.rows(), [&]<int Width>(WidthOf<Width>, Index top, Index group, Matrix& sums) {
      const Strip<Width> mean = gather<Width>(group, minor, top);
      const Index height = minor.rows();
      const double* const values = minor.data() + top;
      double* const out = sums.data() + top;
      const double* const weights = cells_.weights.get();
      const LevelCode* levels = cells_.levels.get() + cells_.starts[group] * minors;
      for (Index cell = cells_.starts[group], end = cells_.starts[group + 1]; cell < end; ++cell, levels += minors) {
        Strip<Width> value = Strip<Width>::Map(values + levels[0] * height) - mean;
        for (Index c = 1; c < minors; ++c) value += Strip<Width>::Map(values + levels[c] * height);
        value *= weights[cell];
        for (Index c = 0; c < minors; ++c) Strip<Width>::Map(out + levels[c] * height) += value;
      }
    });
  };
  return cells_.minors == 1 ? with_minors(std::integral_constant<Index, 1>()) : with_minors(cells_.minors);
}

/// Stiefel's method of conjugate residuals, for each row by itself, with the factor as the preconditioner. The factor's
/// shift hides the eigenvalues below it, which a long chain with uneven weights has. It also magnifies the part of a
/// residual that no solution can remove. That would mislead conjugate gradients, but drops out of these steps.
Matrix LevelEquations::conjugate_residuals(const Matrix& right_side) const {
  Matrix preconditioned = (*factor_)(right_side);
  Matrix solution = Matrix::Zero(right_side.rows(), right_side.cols());
  Matrix direction = preconditioned;
  Matrix product = times_complement(direction);
  Eigen::ArrayXd energy = row_products(preconditioned, product);
  const Eigen::ArrayXd goal = (kGainWithFactor * kGainWithFactor * energy).max(kTolerance * kTolerance);
  Eigen::Array<bool, Eigen::Dynamic, 1> active = energy > goal;
  for (Index step = 0; step < kMostStepsWithFactor && active.any(); ++step) {
    const Matrix change = (*factor_)(product);
    const Eigen::ArrayXd curvature = row_products(product, change);
    active = active && curvature > 0;
    const Vector length = active.select(energy / curvature, 0.0);
    solution.noalias() += length.asDiagonal() * direction;
    preconditioned.noalias() -= length.asDiagonal() * change;
    const Matrix image = times_complement(preconditioned);
    const Eigen::ArrayXd before = std::exchange(energy, row_products(preconditioned, image));
    active = active && energy > goal;
    const Vector turn = active.select(energy / before, 0.0);
    direction = preconditioned + turn.asDiagonal() * direction;
    product = image + turn.asDiagonal() * product;
  }
  return solution + preconditioned;
}

/// Iterative refinement, for as long as it halves some residual. The arguments are as below. It gives nothing if there
/// is no factor. Under very uneven weights, rounding may stop it early, which leaves the rest to the caller's next
/// round.
std::optional<Matrix> LevelEquations::solve_by_factor(const Matrix& right_side, Eigen::ArrayXd& left) {
  if (!factor_) factor_ = factor_complement(cells_, right_side.cols());
  if (!*factor_) return std::nullopt;
  Matrix solution = Matrix::Zero(right_side.rows(), right_side.cols());
  Matrix residual = right_side;
  Eigen::ArrayXd norms = Eigen::ArrayXd::Constant(right_side.rows(), DBL_MAX);
  for (Eigen::ArrayXd least = norms;; least = least.min(norms)) {
    solution += conjugate_residuals(residual);
    residual = right_side - times_complement(solution);
    norms = row_products(residual, residual * preconditioner_.asDiagonal()).sqrt();
    if (!(norms > kTolerance && norms < least / 2).any()) break;
  }
  left = norms;
  return solution;
}

/// Hestenes and Stiefel (1952), for each row by itself. The rows belong to columns z of unit length. `left` gets the
/// norm of each residual.
Matrix LevelEquations::conjugate_gradients(const Matrix& right_side, Eigen::ArrayXd& left) {
  Matrix residual = right_side;
  Matrix solution = Matrix::Zero(residual.rows(), residual.cols());
  Matrix best = solution;
  Matrix preconditioned = residual * preconditioner_.asDiagonal();
  Matrix direction = preconditioned;
  Eigen::ArrayXd squares = row_products(residual, preconditioned);
  left = squares.sqrt();
  Eigen::Array<bool, Eigen::Dynamic, 1> active = left > kTolerance;
  const Index most_steps = kSpareSteps + kMostStepsPerLevel * residual.cols();
  for (Index step = 0; step < most_steps && active.any(); ++step) {
    if (step == kStepsBeforeFactor) {
      if (std::optional<Matrix> solved = solve_by_factor(right_side, left)) return std::move(*solved);
    }
    const Matrix product = times_complement(direction);
    const Eigen::ArrayXd curvature = row_products(direction, product);
    active = active && curvature > 0;
    const Vector length = active.select(squares / curvature, 0.0);
    solution.noalias() += length.asDiagonal() * direction;
    residual.noalias() -= length.asDiagonal() * product;
    preconditioned.noalias() = residual * preconditioner_.asDiagonal();
    const Eigen::ArrayXd before = std::exchange(squares, row_products(residual, preconditioned));
    for (Index j = 0; j < left.size(); ++j) {
      const double norm = std::sqrt(squares[j]);
      if (norm < left[j] && norm <= kHighestFloor) best.row(j) = solution.row(j);
      left[j] = std::min(left[j], norm);
      if (norm <= kTolerance || (left[j] <= kHighestFloor && norm > kMostGrowth * left[j])) active[j] = false;
    }
    const Vector turn = active.select(squares / before, 0.0);
    direction = preconditioned + turn.asDiagonal() * direction;
  }
  if (!(left <= kHighestFloor).all()) {
    fail(ErrorCode::not_converged, "the effects of the absorbed categories did not converge: the residual stayed at ",
         left.maxCoeff(), " of a column's length. Leave out rows whose weights dwarf the rest, or a category");
  }
  return best;
}

LevelEquations::Solution LevelEquations::solve(const MatrixRef& sums, const Eigen::ArrayXd& squares) {
  auto all = Matrix::Map(sums.data, sums.rows, sums.cols);
  auto major = all.middleCols(major_.first, major_.count);
  Solution found{Eigen::ArrayXd::Zero(sums.rows), Eigen::ArrayXd::Zero(sums.rows)};
  for (Index level = 0; level < major_.count; ++level) {
    const double total = level_weights_[major_.first + level];
    if (total == 0) continue;
    for (Index j = 0; j < sums.rows; ++j) {
      const double mean = major(j, level) / total;
      found.explained[j] += mean * std::exchange(major(j, level), mean);
    }
  }
  if (cells_.minors == 0) return found;

  const Indices groups = first_indices(major_.count);
  const Matrix of_means =
      sweep(groups, sums.rows, [&]<int Width>(WidthOf<Width>, Index top, Index group, Matrix& totals) {
        const Strip<Width> mean = Strip<Width>::Map(&major(top, group));
        for (Index c = 0; c < cells_.minors; ++c) {
          for (Index cell = cells_.starts[group]; cell < cells_.starts[group + 1]; ++cell)
            Strip<Width>::Map(&totals(top, cells_.levels[cell * cells_.minors + c])) += cells_.weights[cell] * mean;
        }
      });
  const Matrix right_side = all(Eigen::all, minor_levels_) - of_means;
  const Vector lengths = (squares > 0).select(squares.sqrt(), 1.0);
  const Matrix minor =
      lengths.asDiagonal() * conjugate_gradients(lengths.cwiseInverse().asDiagonal() * right_side, found.residual);
  found.explained += row_products(minor, right_side);
  all(Eigen::all, minor_levels_) = minor;
  sweep(groups, sums.rows, [&]<int Width>(WidthOf<Width>, Index top, Index group, Matrix& /*sums*/) {
    Strip<Width>::Map(&major(top, group)) -= gather<Width>(group, minor, top);
  });
  return found;
}

}  // namespace linreg
