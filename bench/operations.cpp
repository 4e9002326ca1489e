#include "operations.hpp"

namespace linreg::bench {
namespace {

Options options_for(const Data& data) { return {.device = data.machine.device}; }

/// A job whose call gives a model.
template <class F>
Job fitting(Data& data, F call) {
  const auto model = std::make_shared<Model>();
  Job job{[=] { *model = call(); }};
  if (data.shape.hardness == Hardness::plain) job.error = [=, &data] { return data.fit_error(*model); };
  return job;
}

Job plain_fit(Data& data) {
  return fitting(data, [&data] { return fit(data.x, data.y, options_for(data)); });
}

Job plain_gradient(Data& data) {
  const auto result = std::make_shared<Gradient>();
  return {[=, &data] { *result = gradient(data.x, data.y, data.start, options_for(data)); },
          [=, &data] { return data.gradient_error(result->coefficients); }};
}

Job thousand_epochs(Data& data) {
  return {[&data] { (void)descend(data.x, data.y, options_for(data), {.learning_rate = 1e-9, .epochs = 1000}); }};
}

Job descent_to_the_end(Data& data) {
  return fitting(data, [&data] { return descend(data.x, data.y, options_for(data)); });
}

}  // namespace

const std::vector<Operation>& operations() {
  static const std::vector<Operation> all{
      {"fit", plain_fit, "recipe", recipe_fit, true},
      {"gradient", plain_gradient, "two_gemv", recipe_gradient, true},
      {"1000_epochs", thousand_epochs, "fit", plain_fit},
      {"descent", descent_to_the_end, "fit", plain_fit},
      {"collinear", plain_fit, "fit", plain_fit, false, Hardness::collinear},
      {"condition_1e9", plain_fit, "fit", plain_fit, false, Hardness::ill_conditioned},
  };
  return all;
}

}  // namespace linreg::bench
