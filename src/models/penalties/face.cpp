#include "models/penalties/face.hpp"

#include <numbers>

#include "base/interrupt.hpp"
#include "data/checks.hpp"
#include "models/penalties/design.hpp"

namespace linreg::penalties {
namespace {

/// As many columns as the host's products take in one panel.
constexpr std::size_t kBlock = 64;
/// Each correction gains as many digits as the condition of R leaves, which is two or three at worst.
constexpr int kMostCorrections = 8;

}  // namespace

double Face::weakest() const {
  double least = 1;
  for (Index i = 0; i < size(); ++i) least = std::min(least, std::abs(r_(i, i)) / length(free_[i], ridges_[i]));
  return least;
}

double Face::inverse_norm() const {
  Vector lengths(size());
  Vector probe(size());
  for (Index i = 0; i < size(); ++i) {
    lengths[i] = length(free_[i], ridges_[i]);
    const double turns = static_cast<double>((i + 1) * (i + 1)) * std::numbers::phi;
    probe[i] = 2 * std::numbers::sqrt3 * (turns - std::floor(turns) - 0.5) * lengths[i];
  }
  solve(probe, Transpose::yes);
  solve(probe, Transpose::no);
  return probe.cwiseProduct(lengths).norm();
}

void Face::reserve(Index count) {
  if (count <= r_.rows()) return;
  // An odd stride keeps a column's elements in different sets of the cache.
  const Index order = std::min(count + count / 2, all_.lengths.size()) | 1;
  check_memory(2 * std::pow(order, 2), Rows::of_shape(all_.values.rows(), order, 1));
  RowMatrix larger = RowMatrix::Zero(order, order);
  larger.topLeftCorner(size(), size()) = r_.topLeftCorner(size(), size());
  r_.swap(larger);
}

void Face::append(Index column, double ridge, const Vector& above, double pivot) {
  reserve(size() + 1);
  r_.col(size()).head(size()) = above;
  r_(size(), size()) = pivot;
  free_.push_back(column);
  ridges_.push_back(ridge);
}

void Face::append(std::span<const Index> candidates, const Terms& terms) {
  for (; !candidates.empty(); candidates = candidates.subspan(std::min(kBlock, candidates.size()))) {
    poll_interrupt();
    const auto block = candidates.first(std::min(kBlock, candidates.size()));
    append_block({block.begin(), block.end()}, terms);
  }
}

void Face::append_block(const Indices& block, const Terms& terms) {
  // Under this many columns, packing them for the host's kernels costs more than it saves.
  constexpr Index kFewestPacked = 4;
  const Index old = size();
  const Index count = std::ssize(block);
  Indices both = free_;
  both.insert(both.end(), block.begin(), block.end());
  Matrix products(count, old + count);
  if (all_.is_gram) {
    for (Index i = 0; i < count; ++i) products.row(i) = all_.values.col(block[i])(both);
  } else if (count < kFewestPacked) {
    for (Index j = 0; j < old + count; ++j) {
      for (Index i = 0; i < count; ++i) products(i, j) = all_.values.col(block[i]).dot(all_.values.col(both[j]));
    }
  } else {
    const Matrix entering = all_.values(Eigen::all, block);
    const Index end = std::ranges::max(both) + 1;
    Matrix with_all = Matrix::Zero(end, count);
    add_product(host_, 1, ref_of(all_.values).columns(0, end).transposed(), ref_of(entering), ref_of(with_all));
    products = with_all(both, Eigen::all).transpose();
  }

  const MatrixRef above = ref_of(products).columns(0, old);
  if (count < kFewestPacked) {
    for (Index i = 0; i < count; ++i) {
      Vector column = products.row(i).head(old);
      solve(column, Transpose::yes);
      products.row(i).head(old) = column;
    }
  } else if (old > 0) {
    host_.trsm(above, ref_of(r_).block(0, 0, old, old));
  }
  add_product(host_, -1, above, above.transposed(), ref_of(products).columns(old, count));

  // What is left is a Schur complement, which takes an ordinary Cholesky factorisation.
  reserve(old + count);
  Indices taken;
  for (Index i = 0; i < count; ++i) {
    const double ridge = terms[block[i]].l2;
    Vector column(size());
    column.head(old) = products.row(i).head(old);
    auto own = column.tail(size() - old);
    own = products.col(old + i)(taken);
    for (Index j = 0; j < own.size(); ++j) {
      own[j] /= r_(old + j, old + j);
      own.tail(own.size() - j - 1) -= own[j] * r_.row(old + j).segment(old + j + 1, own.size() - j - 1).transpose();
    }
    const double pivot = std::sqrt(std::max(0.0, products(i, old + i) - own.squaredNorm() + ridge));
    if (!(pivot > kLeastGramPivot * length(block[i], ridge))) continue;
    append(block[i], ridge, column, pivot);
    taken.push_back(i);
  }
}

// Each round starts afresh from z, since the first steps may be far longer than z, and their rounding with them.
Face::Remainder Face::remainder(Index column, double ridge) const {
  Vector z = Vector::Zero(size());  // The column's regression on the free ones.
  Remainder found{z, 0, 0};
  if (all_.is_gram) {
    for (Index i = 0; i < size(); ++i) found.above[i] = all_.values(free_[i], column);
    solve(found.above, Transpose::yes);
    solve(z = found.above, Transpose::no);
    found.pivot = std::sqrt(std::max(0.0, std::pow(length(column, ridge), 2) - found.above.squaredNorm()));
    found.spread = all_.lengths[column];
    for (Index i = 0; i < size(); ++i) found.spread += std::abs(z[i]) * all_.lengths[free_[i]];
    return found;
  }
  for (int round = 0; round <= kMostCorrections; ++round) {
    Vector rest = all_.values.col(column);
    double squares = ridge;
    found.spread = all_.lengths[column];
    for (Index i = 0; i < size() && round > 0; ++i) {
      rest -= z[i] * all_.values.col(free_[i]);
      squares += ridges_[i] * z[i] * z[i];
      found.spread += std::abs(z[i]) * all_.lengths[free_[i]];
    }
    squares += rest.squaredNorm();
    Vector step(size());
    for (Index i = 0; i < size(); ++i) step[i] = all_.values.col(free_[i]).dot(rest) - ridges_[i] * z[i];
    solve(step, Transpose::yes);
    for (Index i = 0; i < size(); ++i)
      found.above[i] = step[i] + r_.row(i).segment(i, size() - i).dot(z.tail(size() - i));
    const double removed = step.norm();
    found.pivot = std::sqrt(std::max(0.0, squares - removed * removed));
    // A z that is too long would make its own rounding look like a dependency, so the step must be short beside it.
    solve(step, Transpose::no);
    const bool is_rounding = removed <= kSlopeNoise * found.spread && step.lpNorm<1>() <= found.spread / 2;
    if (round > 0 && (removed <= kLeastGramPivot * found.pivot || is_rounding)) break;
    z += step;
  }
  return found;
}

void Face::remove(Index place, Vector& along) {
  const Index last = size() - 1;
  for (Index i = 0; i <= place; ++i) std::copy_n(r_.row(i).data() + place + 1, last - place, r_.row(i).data() + place);
  // Row i has moved left already, and row i + 1 does so as it is rotated.
  for (Index i = place; i < last; ++i) {
    double* const upper = &r_(i, i);
    double* const lower = &r_(i + 1, i);
    const double length = std::sqrt(upper[0] * upper[0] + lower[1] * lower[1]);
    const double cosine = upper[0] / length;
    const double sine = lower[1] / length;
    for (Index j = 0; j < last - i; ++j) {
      const double a = upper[j];
      const double b = lower[j + 1];
      upper[j] = cosine * a + sine * b;
      lower[j] = cosine * b - sine * a;
    }
    lower[0] = 0;
    const double first = along[i];
    along[i] = cosine * first + sine * along[i + 1];
    along[i + 1] = cosine * along[i + 1] - sine * first;
  }
  along.conservativeResize(last);
  free_.erase(free_.begin() + place);
  ridges_.erase(ridges_.begin() + place);
}

void Face::keep_first(Index count) {
  free_.resize(count);
  ridges_.resize(count);
}

void Face::solve(Vector& x, Transpose transpose) const {
  if (size() == 0) return;
  const auto r = r_.topLeftCorner(size(), size());
  if (transpose == Transpose::yes) {
    r.transpose().triangularView<Eigen::Lower>().solveInPlace(x);
  } else {
    r.triangularView<Eigen::Upper>().solveInPlace(x);
  }
}

}  // namespace linreg::penalties
