#include "support/problem.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

namespace linreg::test {
namespace {

using Exact = Eigen::Matrix<long double, Eigen::Dynamic, Eigen::Dynamic>;
using ExactVector = Eigen::Matrix<long double, Eigen::Dynamic, 1>;

std::vector<double> to_vector(const Exact& values) {
  const Matrix rounded = values.cast<double>();
  return {rounded.data(), rounded.data() + rounded.size()};
}

ExactVector weights_of(const Problem& problem) {
  if (problem.weights.size() == 0) return ExactVector::Ones(problem.x.rows());
  return problem.weights.cast<long double>();
}

Exact slopes_of(const Model& model) {
  const Index k = std::ssize(model.intercepts);
  return Matrix::Map(model.coefficients.data(), std::ssize(model.coefficients) / k, k).cast<long double>();
}

Exact predictions(const Matrix& x, const Model& model) {
  Exact y = x.cast<long double>() * slopes_of(model);
  for (Index t = 0; t < y.cols(); ++t) y.col(t).array() += model.intercepts[t];
  return y;
}

/// As std::max, but NaN wins.
double worse(double a, double b) { return std::isnan(a) || std::isnan(b) ? INFINITY : std::max(a, b); }

}  // namespace

Problem Problem::rows(const std::vector<Index>& chosen) const {
  return {x(chosen, Eigen::all), y(chosen, Eigen::all), weights.size() > 0 ? weights(chosen) : Vector(), ridge,
          intercept};
}

Problem Problem::repeated(Index times) const {
  return {x.replicate(times, 1), y.replicate(times, 1), weights.replicate(times, 1), ridge, intercept};
}

Problem Problem::stored_as(ElementType x_type, std::optional<ElementType> rest_type) const {
  const auto rounded = [](const Matrix& values, ElementType type) -> Matrix {
    if (type == ElementType::f64) return values;
    const Eigen::MatrixXf narrow = values.cast<float>();
    return narrow.cast<double>();
  };
  const ElementType rest = rest_type.value_or(x_type);
  return {rounded(x, x_type), rounded(y, rest), rounded(weights, rest), ridge, intercept};
}

Matrix random_matrix(Index rows, Index cols, std::mt19937_64& random) {
  Matrix values(rows, cols);
  for (double& value : values.reshaped()) value = static_cast<double>(static_cast<std::int64_t>(random())) * 0x1p-63;
  return values;
}

Matrix on_grid(const Matrix& values, int bits) {
  const double steps = std::ldexp(1.0, bits);
  return (values * steps).array().round() / steps;
}

Problem random_problem(Index n, Index d, Index k, bool weighted, unsigned seed) {
  std::mt19937_64 random(seed * 1000003L + n * 131 + d);
  Problem problem{random_matrix(n, d, random), {}};
  problem.y = problem.x * random_matrix(d, k, random) + random_matrix(n, k, random);
  problem.y.array() += 3;
  for (Index j = 0; j < d; ++j) {
    problem.x.col(j) = (problem.x.col(j).array() + static_cast<double>(j % 5 - 1)) * std::ldexp(1.0, j % 7 - 3);
  }
  if (weighted) {
    problem.weights = random_matrix(n, 1, random).array() + 1.25;
    for (Index i = 3; i < n; i += 17) problem.weights[i] = 0;
  }
  return problem;
}

Model random_model(Index d, Index k) {
  std::mt19937_64 random(d * 7 + k);
  return {to_vector(random_matrix(d, k, random).cast<long double>() / 3),
          to_vector(random_matrix(k, 1, random).cast<long double>())};
}

std::pair<Problem, Model> problem_with_known_solution(const Matrix& x, Index k) {
  std::mt19937_64 random(x.size());
  Model model;
  for (Index i = 0; i < x.cols() * k; ++i) model.coefficients.push_back(static_cast<double>(random() % 7) - 3);
  for (Index t = 0; t < k; ++t) model.intercepts.push_back(static_cast<double>(t + 2));
  const Matrix noise = on_grid(random_matrix(x.rows(), k, random), 12);
  const Exact fitted = predictions(x, model);
  const Matrix y = fitted.cast<double>();
  Problem problem{x.replicate(2, 1), Matrix(2 * x.rows(), k)};
  problem.y << y + noise, y - noise;
  if (problem.y.topRows(x.rows()).cast<long double>() + problem.y.bottomRows(x.rows()).cast<long double>() !=
      2 * fitted)
    throw std::invalid_argument("X has too many bits for the solution to be known");
  return {problem, model};
}

Model oracle_fit(const Problem& problem) {
  const ExactVector s = weights_of(problem);
  Exact x = problem.x.cast<long double>();
  Exact y = problem.y.cast<long double>();
  const long double share = problem.intercept ? 1 / s.sum() : 0;
  const Exact x_mean = s.transpose() * x * share;
  const Exact y_mean = s.transpose() * y * share;
  x.rowwise() -= x_mean.row(0);
  y.rowwise() -= y_mean.row(0);
  const Exact weighted = s.asDiagonal() * x;
  Exact gram = weighted.transpose() * x;
  gram.diagonal().array() += problem.ridge;
  const Exact w = gram.llt().solve(weighted.transpose() * y);
  return {to_vector(w), to_vector(y_mean - x_mean * w)};
}

Gradient oracle_gradient(const Problem& problem, const Model& model) {
  const ExactVector s = weights_of(problem);
  const Exact r = predictions(problem.x, model) - problem.y.cast<long double>();
  const Exact weighted = s.asDiagonal() * r / s.sum();
  const long double ridge = problem.ridge / s.sum();
  const Exact errors = weighted.cwiseProduct(r).colwise().sum();
  return {to_vector(2 * (problem.x.cast<long double>().transpose() * weighted + ridge * slopes_of(model))),
          to_vector(weighted.colwise().sum() * (problem.intercept ? 2 : 0)), to_vector(errors),
          static_cast<double>(errors.sum() + ridge * slopes_of(model).squaredNorm())};
}

Matrix oracle_predict(const Matrix& x, const Model& model) { return predictions(x, model).cast<double>(); }

double contract_error(const Problem& problem, const Model& got, const Model& wanted) {
  if (got.coefficients.size() != wanted.coefficients.size()) return INFINITY;
  const Index d = problem.x.cols();
  const Vector counted = (weights_of(problem).array() > 0).cast<double>();
  const Vector peaks = (counted.asDiagonal() * problem.x).cwiseAbs().colwise().maxCoeff();
  double worst = 0;
  for (Index t = 0; t < problem.y.cols(); ++t) {
    double largest =
        std::max(problem.y.col(t).cwiseProduct(counted).cwiseAbs().maxCoeff(), std::abs(wanted.intercepts[t]));
    double error = std::abs(got.intercepts.at(t) - wanted.intercepts[t]);
    for (Index j = 0; j < d; ++j) {
      largest = std::max(largest, std::abs(wanted.coefficients[t * d + j]) * peaks[j]);
      error = worse(error, std::abs(got.coefficients[t * d + j] - wanted.coefficients[t * d + j]) * peaks[j]);
    }
    worst = worse(worst, error == 0 ? 0 : error / largest);
  }
  return worst;
}

double relative_error(const std::vector<double>& got, const std::vector<double>& wanted) {
  if (got.size() != wanted.size()) return INFINITY;
  double largest = 0;
  double error = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    largest = std::max(largest, std::abs(wanted[i]));
    error = worse(error, std::abs(got[i] - wanted[i]));
  }
  return error == 0 ? 0 : error / largest;
}

std::filesystem::path own_data(const std::string& name) {
  // A build that was carried to another machine runs from the root of a checkout there.
  const std::filesystem::path root = std::filesystem::exists(LINREG_SOURCE_DIR) ? LINREG_SOURCE_DIR : ".";
  return root / "tests/data" / name;
}

std::filesystem::path reference_data(const std::string& name) {
  const char* const folder = std::getenv("LINREG_TEST_DATA");
  return (folder != nullptr ? std::filesystem::path(folder) : own_data("../../../shared/data").lexically_normal()) /
         name;
}

nlohmann::json read_json(const std::filesystem::path& path) { return nlohmann::json::parse(std::ifstream(path)); }

Problem read_problem(const std::filesystem::path& path) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  std::vector<double> values;
  Index rows = 0;
  for (; std::getline(file, line); ++rows) {
    std::ranges::replace(line, ',', ' ');
    std::istringstream cells(line);
    for (double value = 0; cells >> value;) values.push_back(value);
  }
  if (rows == 0) throw std::runtime_error("no rows in " + path.string());
  const Matrix table = Matrix::Map(values.data(), std::ssize(values) / rows, rows).transpose();
  return {table.leftCols(table.cols() - 1), table.rightCols(1)};
}

Problem to_problem(const nlohmann::json& entry) {
  const auto rows = entry.at("x").get<std::vector<std::vector<double>>>();
  const auto to_column = [](const std::vector<double>& values) {
    return Vector::Map(values.data(), std::ssize(values)).eval();
  };
  const Problem problem{
      Matrix::NullaryExpr(std::ssize(rows), std::ssize(rows[0]), [&](Index i, Index j) { return rows[i][j]; }),
      to_column(entry.at("y")), to_column(entry.value("weights", std::vector<double>())), entry.value("ridge", 0.0),
      entry.value("intercept", true)};
  return problem.repeated(entry.value("repeat", 1));
}

ElementType type_of(const nlohmann::json& entry) {
  return entry.value("dtype", "f64") == "f32" ? ElementType::f32 : ElementType::f64;
}

Model to_model(const nlohmann::json& object) {
  return {object.at("coefficients").get<std::vector<double>>(), {object.at("intercept").get<double>()}};
}

}  // namespace linreg::test
