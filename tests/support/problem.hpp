// Problems as plain matrices, and the oracle that solves them in extended precision.
#pragma once

#include <linreg/linreg.hpp>

#include <Eigen/Core>
#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <random>
#include <string>

namespace linreg::test {

using Matrix = Eigen::MatrixXd;
using Vector = Eigen::VectorXd;

/// The bound that docs/accuracy.md puts on `contract_error`.
inline constexpr double kContract = 1e-11;

struct Problem {
  Matrix x, y;
  Vector weights{};  ///< Empty: none.
  double ridge = 0;
  bool intercept = true;

  [[nodiscard]] Problem rows(const std::vector<Index>& chosen) const;
  [[nodiscard]] Problem repeated(Index times) const;
  /// The values that the library sees when X has one type, and y and the weights the same or another. An oracle
  /// must be given these.
  [[nodiscard]] Problem stored_as(ElementType x_type, std::optional<ElementType> rest_type = {}) const;
};

/// Uniform in [-1, 1], with full mantissas, so that every product and sum rounds and any narrowing shows.
Matrix random_matrix(Index rows, Index cols, std::mt19937_64& random);
/// The nearest multiples of 2^-bits. It is only for tests that need some sum or product to be exact.
Matrix on_grid(const Matrix& values, int bits);

/// Well conditioned, with offsets and scales that differ by column. For f32 storage, see `stored_as`.
Problem random_problem(Index n, Index d, Index k = 1, bool weighted = false, unsigned seed = 1);
Model random_model(Index d, Index k);

/// A problem whose exact solution is known however ill-conditioned `x` is: each row appears twice, with opposite
/// residuals. `x` must have so few bits that X w is exact for small integers w: see `on_grid`.
std::pair<Problem, Model> problem_with_known_solution(const Matrix& x, Index k = 1);

Model oracle_fit(const Problem& problem);
Gradient oracle_gradient(const Problem& problem, const Model& model);
Matrix oracle_predict(const Matrix& x, const Model& model);

/// The error of the accuracy contract: the largest |dw_j| max|x_j|, as a share of the largest term or target.
double contract_error(const Problem& problem, const Model& got, const Model& wanted);
/// The largest difference, as a share of the largest wanted value. Infinite if the sizes differ or one is NaN.
double relative_error(const std::vector<double>& got, const std::vector<double>& wanted);

/// The project's own test data, and the reference data that it may not include (LINREG_TEST_DATA).
std::filesystem::path own_data(const std::string& name);
std::filesystem::path reference_data(const std::string& name);
nlohmann::json read_json(const std::filesystem::path& path);
/// From a file of plain numbers under a header, with the target last.
Problem read_problem(const std::filesystem::path& path);
/// From an entry of cases.json.
Problem to_problem(const nlohmann::json& entry);
ElementType type_of(const nlohmann::json& entry);
/// From an object with `coefficients` and `intercept`.
Model to_model(const nlohmann::json& object);

}  // namespace linreg::test
