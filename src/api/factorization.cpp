#include <linreg/factorization.hpp>

#include <mutex>

#include "api/call.hpp"
#include "data/queued_call.hpp"
#include "data/selectors.hpp"
#include "solve/queued_factor.hpp"

namespace linreg {
namespace {

/// The checks and the passes are built around a target. Any will do, and a column of X is at hand.
MatrixView stand_in_target(const MatrixView& x) {
  static constexpr double kOne = 1;
  MatrixView column = x.cols > 0 && !x.is_sparse() ? x : strided(&kOne, x.rows, 1, 0, 0);
  column.cols = 1;
  return column;
}

/// The CPU has nothing to queue, and so can refine as far as the waiting call does.
void solve_on_host(const Factorization& factor, const MatrixView& y, const unified::SolveOutput& output) {
  try {
    Result result = factor.solve(y);
    const MatrixRef w = column_major_ref(result.coefficients.data(), factor.features(), y.cols);
    for (Index t = 0; t < y.cols; ++t) output.write(t, unified::OneLane(), true, result.intercepts[t], w.col(t), 1);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_data && error.code() != ErrorCode::overflow) throw;
    output.flags->raise(error.code() == ErrorCode::overflow ? QueuedStatus::overflow : QueuedStatus::inaccurate);
  }
}

}  // namespace

struct Factorization::State {
  State(const MatrixView& borrowed, Options given) : x(borrowed), options(std::move(given)) {}

  MatrixView x;
  Options options;  // Its Device outlives the factor's memory.
  Index features = 0;
  Result findings{};
  std::optional<KeptFactor> factor{};  // With a team, rank 0 alone has it.

  mutable std::mutex mutex{};
  mutable std::unique_ptr<const QueuedFactor> queued{};  // From the first queued solve on a GPU.

  const QueuedFactor& queued_factor(const Rows& rows, const Lease& lease) const {
    const std::lock_guard lock(mutex);
    if (!queued) queued = QueuedFactor::of(factor.value(), rows, lease);
    return *queued;
  }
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
  const MatrixView place = state_->factor ? state_->factor->place() : MatrixView{};
  return run({state_->x, y, state_->options, Work::reading, fingerprint, {}, kept_factor_passes(), place},
             [&](RowPasses& passes) { return state_->factor.value().solve(passes); });
}

void Factorization::queued_solve(const MatrixView& y, const ModelOutput& out, QueuedStatus* status) const {
  guarded([&] {
    check_no_team(state_->options, "solve");
    const Rows rows = checked_problem(state_->x, y, state_->options);
    const ModelRef model = checked_model(out, rows.x.cols, y.cols, "the solution", true);
    QueuedCall call(state_->options.device,
                    {{"X", rows.x},
                     {"y", rows.y},
                     {"the weights", rows.weights},
                     {"the mask", place_of(rows.mask)},
                     {"the coefficients", model.coefficients},
                     {"the intercepts", model.intercepts}},
                    status);
    const Lease& lease = call.lease();
    const RowsCopy folded = fold_mask(rows, lease);
    if (lease.kind() == DeviceKind::cpu) {
      call.begin();
      solve_on_host(*this, y, {model, call.flags()});
    } else {
      check_has_features(rows.x.cols, "its factor is on the CPU, and cannot queue work on a GPU: call `solve` instead");
      const QueuedFactor& queued = state_->queued_factor(rows, lease);
      call.begin();
      queued.solve(lease.gpu(), folded, {model, call.flags()});
    }
    call.conclude({.rows = folded, .outputs = {model.coefficients, model.intercepts}});
  });
}

Index Factorization::rows() const { return state_->x.rows; }
Index Factorization::features() const { return state_->features; }
Index Factorization::rank() const { return state_->findings.rank; }
double Factorization::condition() const { return state_->findings.condition; }

}  // namespace linreg
