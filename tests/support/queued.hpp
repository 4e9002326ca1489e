// The buffers of queued calls, as a caller might hold them.
#pragma once

#include "support/place.hpp"

namespace linreg::test {

class StoredStatus {
 public:
  explicit StoredStatus(Memory memory)
      : on_device_(memory == Memory::device ? copy_to_device(&on_host_, sizeof on_host_) : nullptr) {}

  QueuedStatus* get() { return on_device_ ? static_cast<QueuedStatus*>(on_device_.get()) : &on_host_; }
  /// It waits for the default stream alone, as `Stored::read` does.
  QueuedStatus read() {
    if (on_device_) copy_from_device(&on_host_, on_device_.get(), sizeof on_host_);
    return on_host_;
  }

 private:
  QueuedStatus on_host_ = QueuedStatus::ok;
  std::shared_ptr<void> on_device_;
};

inline std::vector<double> values_of(const Matrix& matrix) { return {matrix.data(), matrix.data() + matrix.size()}; }

/// A model, room for its gradient and for predictions, and a status.
struct QueuedBuffers {
  QueuedBuffers(const Model& model, Index rows, Memory memory, Storage storage = {})
      : k(std::ssize(model.intercepts)),
        d(std::ssize(model.coefficients) / k),
        w(Matrix::Map(model.coefficients.data(), d, k), storage, memory),
        b(Matrix::Map(model.intercepts.data(), k, 1), storage, memory),
        slopes(Matrix::Ones(d, k), storage, memory),
        intercept_slopes(Matrix::Ones(1, k), storage, memory),
        errors(Matrix::Ones(k, 1), storage, memory),
        loss(Matrix::Ones(1, 1), storage, memory),
        predictions(Matrix::Ones(rows, k), storage, memory),
        status(memory) {}

  [[nodiscard]] ModelView model_view() const { return {w.view(), b.view()}; }
  [[nodiscard]] GradientOutput output() const {
    return {slopes.view(), intercept_slopes.view(), errors.view(), loss.view()};
  }
  [[nodiscard]] Model model() const { return {values_of(w.read()), values_of(b.read())}; }
  [[nodiscard]] Gradient gradient() const {
    return {values_of(slopes.read()), values_of(intercept_slopes.read()), values_of(errors.read()), loss.read()(0, 0)};
  }

  void queue_gradient(const Call& call) {
    queued_gradient(call.x.view(), call.y.view(), model_view(), output(), status.get(), call.options);
  }
  void queue_predict(const Call& call) {
    queued_predict(call.x.view(), model_view(), predictions.view(), status.get(), call.options.device);
  }

  /// The largest relative error in the gradient, or in the predictions, of the model as it now lies in its buffers.
  [[nodiscard]] double gradient_error(const Problem& problem) const {
    const Gradient got = gradient();
    const Gradient wanted = oracle_gradient(problem, model());
    return std::max({relative_error(got.coefficients, wanted.coefficients),
                     problem.intercept ? relative_error(got.intercepts, wanted.intercepts) : 0,
                     relative_error(got.mean_squared_errors, wanted.mean_squared_errors),
                     relative_error({got.loss}, {wanted.loss})});
  }
  [[nodiscard]] double prediction_error(const Problem& problem) const {
    return relative_error(values_of(predictions.read()), values_of(oracle_predict(problem.x, model())));
  }

  Index k, d;
  Stored w, b, slopes, intercept_slopes, errors, loss, predictions;
  StoredStatus status;
};

}  // namespace linreg::test
