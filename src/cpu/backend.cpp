#include "cpu/backend.hpp"

#include <Eigen/Cholesky>

#include "core/algebra.hpp"
#include "core/message.hpp"
#include "cpu/passes.hpp"

namespace linreg::cpu {
namespace {

class Cpu final : public Backend {
 public:
  explicit Cpu(int threads) : threads_(threads) {}

  [[nodiscard]] std::string description() const override {
    return join(threads_, threads_ == 1 ? " thread, " : " threads, ", instruction_set());
  }

  std::vector<double> gram(const Rows& rows, const GramRequest& request) override {
    return cpu::gram(rows, request, threads_);
  }

  std::vector<double> gradient(const Rows& rows, std::span<const double> coefficients) override {
    return cpu::gradient(rows, coefficients, threads_);
  }

  std::vector<Pair> exact_gradient(const Rows& rows, const Frame& frame, const Combinations& residuals) override {
    return cpu::exact_gradient(rows, frame, residuals, threads_);
  }

  bool predict(const MatrixView& x, std::span<const double> coefficients, const OutputView& out) override {
    return cpu::predict(x, coefficients, out, threads_);
  }

  Scan scan(const Rows& rows) override { return cpu::scan(rows, threads_); }

  void start_steps(std::span<const double> coefficients) override {
    held_.assign(coefficients.begin(), coefficients.end());
  }

  void step(const Rows& batch, const Step& update) override {
    const Index p = batch.predictors();
    const std::vector<double> sums = gradient(batch, held_);
    for (Index t = 0; t < batch.y.cols; ++t) {
      for (Index j = 0; j < p; ++j) held_[t * p + j] = update.apply(j, held_[t * p + j], sums[t * (p + 2) + j]);
    }
  }

  std::vector<double> finish_steps() override { return std::move(held_); }

  bool cholesky(Index order, std::span<double> h, std::span<double> b) override {
    Eigen::Map<Matrix> matrix(h.data(), order, order);
    const Eigen::LLT<Eigen::Ref<Matrix>, Eigen::Upper> in_place(matrix);
    if (in_place.info() != Eigen::Success) return false;
    Eigen::Map<Matrix> right(b.data(), order, std::ssize(b) / order);
    if (right.cols() == 1) in_place.solveInPlace(right.col(0));
    if (right.cols() > 1) in_place.solveInPlace(right);
    return true;
  }

 private:
  int threads_;
  std::vector<double> held_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(int threads) { return std::make_unique<Cpu>(threads); }

}  // namespace linreg::cpu
