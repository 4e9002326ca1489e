#include "support/exact.hpp"

#include <boost/multiprecision/cpp_int.hpp>

namespace linreg::test {
namespace {

using Rational =
    boost::multiprecision::number<boost::multiprecision::cpp_rational_backend, boost::multiprecision::et_off>;
using Row = std::vector<Rational>;

Rational dot(const Row& a, const Row& b, std::size_t count) {
  Rational sum = 0;
  for (std::size_t i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

/// The reduced row echelon form of consistent equations, without its rows of zeros. The right-hand side is last.
std::vector<Row> reduce(std::vector<Row> rows) {
  auto next = rows.begin();
  for (std::size_t j = 0; next != rows.end() && j + 1 < next->size(); ++j) {
    const auto found = std::find_if(next, rows.end(), [&](const Row& row) { return row[j] != 0; });
    if (found == rows.end()) continue;
    std::iter_swap(next, found);
    const Rational pivot = (*next)[j];
    for (Rational& value : *next) value /= pivot;
    for (Row& row : rows) {
      const Rational factor = row[j];
      for (std::size_t i = 0; i < row.size() && &row != &*next; ++i) row[i] -= factor * (*next)[i];
    }
    ++next;
  }
  rows.erase(next, rows.end());
  return rows;
}

}  // namespace

// The normal equations reduce to A w = c with independent rows, whose solution of least norm is A^T (A A^T)^-1 c.
ExactFit exact_fit(const Problem& problem) {
  const Index n = problem.x.rows();
  const Index d = problem.x.cols();
  const Row ones(n, 1);
  const Row weights = problem.weights.size() > 0 ? Row(problem.weights.begin(), problem.weights.end()) : ones;
  std::vector<Row> centred;
  Row means;
  for (Index j = 0; j <= d; ++j) {
    const auto values = j < d ? problem.x.col(j) : problem.y.col(0);
    Row& column = centred.emplace_back(values.begin(), values.end());
    means.push_back(problem.intercept ? dot(weights, column, n) / dot(weights, ones, n) : Rational(0));
    for (Rational& value : column) value -= means.back();
  }

  std::vector<Row> normal(d);
  for (Index j = 0; j < d; ++j) {
    Row weighted = centred[j];
    for (Index i = 0; i < n; ++i) weighted[i] *= weights[i];
    for (const Row& column : centred) normal[j].push_back(dot(weighted, column, n));
    normal[j][j] += Rational(problem.ridge);
  }
  const std::vector<Row> independent = reduce(normal);
  std::vector<Row> dual;
  for (const Row& row : independent) {
    dual.emplace_back();
    for (const Row& other : independent) dual.back().push_back(dot(row, other, d));
    dual.back().push_back(row.back());
  }
  dual = reduce(dual);

  ExactFit fit{{}, std::ssize(independent)};
  Row w(d);
  for (Index j = 0; j < d; ++j) {
    for (Index i = 0; i < fit.rank; ++i) w[j] += independent[i][j] * dual[i].back();
    fit.coefficients.push_back(static_cast<double>(w[j]));
  }
  fit.intercepts.push_back(static_cast<double>(means.back() - dot(means, w, d)));
  return fit;
}

}  // namespace linreg::test
