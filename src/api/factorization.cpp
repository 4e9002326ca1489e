#include <linreg/factorization.hpp>

#include "api/call.hpp"
#include "solve/kept_factor.hpp"

namespace linreg {
namespace {

/// The checks and the passes are built around a target. Any will do, and a column of X is at hand.
MatrixView stand_in_target(const MatrixView& x) {
  static constexpr double kOne = 1;
  MatrixView column = x.cols > 0 ? x : strided(&kOne, x.rows, 1, 0, 0);
  column.cols = 1;
  return column;
}

}  // namespace

struct Factorization::State {
  MatrixView x;
  Options options;  // Its Device outlives the factor's memory.
  Index features = 0;
  Result findings{};
  std::optional<KeptFactor> factor{};  // With a team, rank 0 alone has it.
};

// Every solve only reads, so `Work::reading` keeps the factor on the side where they will run.
Factorization::Factorization(const MatrixView& x, const Options& options) {
  const auto state = guarded([&] { return std::make_shared<State>(x, options); });
  state->findings = run({x, stand_in_target(x), options, Work::reading}, [&](RowPasses& passes) {
    Result findings = state->factor.emplace(passes, options).findings();
    findings.coefficients.resize(passes.rows().x.cols);  // So a rank without rows learns the width.
    return findings;
  });
  state->features = std::ssize(state->findings.coefficients);
  state_ = state;
}

Result Factorization::solve(const MatrixView& y) const {
  // Ranks that call on different factorizations will differ in this.
  const auto fingerprint = [&] { return to_bytes(rank(), condition()); };
  return run({state_->x, y, state_->options, Work::reading, fingerprint, {}, kept_factor_passes()},
             [&](RowPasses& passes) { return state_->factor.value().solve(passes); });
}

Index Factorization::rows() const { return state_->x.rows; }
Index Factorization::features() const { return state_->features; }
Index Factorization::rank() const { return state_->findings.rank; }
double Factorization::condition() const { return state_->findings.condition; }

}  // namespace linreg
