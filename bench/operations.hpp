// What is timed, and against what.
#pragma once

#include <chrono>
#include <functional>

#include "data.hpp"

namespace linreg::bench {

struct Job {
  std::function<void()> run;
  /// Of the last run, where the true answer is known.
  std::function<double()> error{};
  int calls = 1;  ///< In one run.
};

struct Operation {
  std::string name;
  Job (*ours)(Data&);
  std::string peer_name;
  Job (*peer)(Data&);
  /// Features are timed at one shape of the default list, and fit and gradient at all.
  bool everywhere = false;
  Hardness hardness = Hardness::plain;  ///< Of our data. The peer's is plain.
};

const std::vector<Operation>& operations();

inline double seconds_of(const std::function<void()>& run) {
  const auto start = std::chrono::steady_clock::now();
  run();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// y <- X v + beta y, or X^T v + beta y, by gemv.
void multiply(Data& data, bool transposed, const void* v, double beta, void* y);
/// r <- X w - y, and then sums <- X^T r.
void queue_two_gemv(Data& data, const void* w, void* r, void* sums);

/// The recipe: X^T X by the faster of gemm and syrk, the other sums by gemv, then Cholesky; all in the data's type.
Job recipe_fit(Data& data);
/// Its last steps alone, on a factor that is kept: gemv and potrs.
Job recipe_new_target(Data& data);
/// Two calls of gemv. It leaves out the intercept and the loss.
Job recipe_gradient(Data& data);
/// One call of gemv, likewise.
Job recipe_predict(Data& data);

/// Steps of a time loop, with one wait for many: linreg's queued calls, and the same gemv calls as above.
template <bool AsGraph>
Job gradient_steps(Data& data);
template <bool AsGraph>
Job recipe_gradient_steps(Data& data);
Job prediction_steps(Data& data);
Job recipe_prediction_steps(Data& data);
Job new_target_steps(Data& data);
Job recipe_new_target_steps(Data& data);

}  // namespace linreg::bench
