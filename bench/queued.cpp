// Steps of a time loop: many calls are queued, or replayed from a graph, and only the last is waited for.
#include "normal_equations.hpp"

namespace linreg::bench {
namespace {

constexpr int kSteps = 16;

Job in_a_loop(Data& data, bool as_graph, const std::function<void()>& step, std::function<double()> error) {
  const std::function<void()> steps = [=] {
    for (int i = 0; i < kSteps; ++i) step();
  };
  const std::function<void()> queue = as_graph ? data.machine.capture(steps) : steps;
  // A graph holds no buffers, and `step` does.
  const auto run = [&data, queue, step] {
    queue();
    data.machine.wait();
  };
  return {run, std::move(error), kSteps};
}

/// The model, its gradient and the loss in f64, and then the status, on the data's machine.
class Buffers {
 public:
  explicit Buffers(Data& data) : machine_(&data.machine), d_(data.shape.d) {
    std::vector<double> values = data.start.coefficients;
    values.push_back(data.start.intercepts[0]);
    values.resize(2 * d_ + 4);
    memory_ = machine_->allocate(values.size() * sizeof(double));
    machine_->copy(memory_.get(), values.data(), values.size() * sizeof(double));
  }

  [[nodiscard]] ModelOutput model() const { return {part(0, d_), part(d_, 1)}; }
  [[nodiscard]] GradientOutput gradient() const {
    return {.coefficients = part(d_ + 1, d_), .intercepts = part(2 * d_ + 1, 1), .loss = part(2 * d_ + 2, 1)};
  }
  [[nodiscard]] QueuedStatus* status() const { return static_cast<QueuedStatus*>(part(2 * d_ + 3, 1).writable()); }

  /// Throws Error if a call has failed.
  [[nodiscard]] std::vector<double> read(const MatrixView& values) const {
    QueuedStatus found{};
    machine_->copy(&found, status(), sizeof found);
    check(found);
    std::vector<double> copy(values.rows);
    machine_->copy(copy.data(), values.data, values.rows * sizeof(double));
    return copy;
  }

 private:
  [[nodiscard]] OutputView part(Index first, Index count) const {
    return column(static_cast<double*>(memory_.get()) + first, count, machine_->memory);
  }

  Machine* machine_;
  Index d_;
  std::shared_ptr<void> memory_;
};

}  // namespace

template <bool AsGraph>
Job gradient_steps(Data& data) {
  const Buffers held(data);
  const auto step = [held, &data] {
    queued_gradient(data.x, data.y, held.model(), held.gradient(), held.status(), {.device = data.machine.device});
  };
  return in_a_loop(data, AsGraph, step,
                   [held, &data] { return data.gradient_error(held.read(held.gradient().coefficients)); });
}

template <bool AsGraph>
Job recipe_gradient_steps(Data& data) {
  const Array w(data, data.shape.d, data.start.coefficients[0]);
  const Array r(data, data.shape.n, 0);
  const Array sums(data, data.shape.d, 0);
  const auto step = [=, &data] { queue_two_gemv(data, w.at(), r.at(), sums.at()); };
  return in_a_loop(data, AsGraph, step, [sums, &data] {
    std::vector<double> slopes = sums.read();
    for (double& value : slopes) value *= 2 / static_cast<double>(data.shape.n);
    return data.gradient_error(slopes);
  });
}

template Job gradient_steps<false>(Data&);
template Job gradient_steps<true>(Data&);
template Job recipe_gradient_steps<false>(Data&);
template Job recipe_gradient_steps<true>(Data&);

Job new_target_steps(Data& data) {
  const Buffers held(data);
  const auto step = [held, factor = Factorization(data.x, {.device = data.machine.device}), &data] {
    factor.queued_solve(data.y, held.model(), held.status());
  };
  return in_a_loop(data, false, step, [held, &data] {
    return data.fit_error({held.read(held.model().coefficients), held.read(held.model().intercepts.value())});
  });
}

Job recipe_new_target_steps(Data& data) {
  const auto equations = std::make_shared<NormalEquations>(data);
  equations->factor(false);
  return in_a_loop(
      data, false, [=] { equations->queue_solve(); }, [=] { return equations->error(); });
}

Job prediction_steps(Data& data) {
  const auto step = [held = Buffers(data), out = Array(data, data.shape.n, 0), &data] {
    queued_predict(data.x, held.model(), {out.at(), data.shape.type, data.machine.memory, data.shape.n, 1, 1, 1},
                   held.status(), data.machine.device);
  };
  return in_a_loop(data, false, step, {});
}

Job recipe_prediction_steps(Data& data) {
  const auto step = [w = Array(data, data.shape.d, data.start.coefficients[0]), out = Array(data, data.shape.n, 0),
                     &data] { multiply(data, false, w.at(), 0, out.at()); };
  return in_a_loop(data, false, step, {});
}

}  // namespace linreg::bench
