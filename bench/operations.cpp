#include "operations.hpp"

#include <linreg/linreg.h>

#include <cmath>

#include "array.hpp"
#include "stencils.hpp"

namespace linreg::bench {
namespace {

Options options_for(const Data& data) { return {.device = data.machine.device}; }

/// A job whose call gives a model.
template <class F>
Job fitting(Data& data, const F& call) {
  const auto model = std::make_shared<Model>();
  Job job{[=] { *model = call(); }};
  if (data.shape.hardness == Hardness::plain) job.error = [=, &data] { return data.fit_error(*model); };
  return job;
}

Job plain_fit(Data& data) {
  return fitting(data, [&data] { return fit(data.x, data.y, options_for(data)); });
}

Job new_target(Data& data) {
  return fitting(data, [&data, factor = Factorization(data.x, options_for(data))] { return factor.solve(data.y); });
}

Job plain_gradient(Data& data) {
  const auto result = std::make_shared<Gradient>();
  return {[=, &data] { *result = gradient(data.x, data.y, data.start, options_for(data)); },
          [=, &data] { return data.gradient_error(result->coefficients); }};
}

Job through_c(Data& data) {
  const auto to_c = [](const MatrixView& view) {
    return linreg_view{view.data,
                       static_cast<int>(view.type),
                       static_cast<int>(view.memory),
                       view.rows,
                       view.cols,
                       view.row_stride,
                       view.col_stride};
  };
  return fitting(data, [x = to_c(data.x), y = to_c(data.y)] {
    const auto check = [](linreg_status status) {
      if (status != LINREG_OK) throw std::runtime_error(linreg_last_error());
    };
    linreg_result* result = nullptr;
    check(linreg_fit(x, y, nullptr, &result));
    const std::unique_ptr<linreg_result, void (*)(linreg_result*)> owner(result, linreg_result_free);
    const auto get = [&](const char* name) {
      linreg_view view{};
      check(linreg_get(result, name, &view));
      const auto* const values = static_cast<const double*>(view.data);
      return std::vector<double>(values, values + view.rows * view.cols);
    };
    return Model{get("coefficients"), get("intercepts")};
  });
}

/// The machine computes, on data that lies on the host.
Job from_the_host(Data& data) {
  return fitting(data, [&data] { return fit(data.host_x, data.host_y, options_for(data)); });
}

Job weighted_fit(Data& data) {
  const Array weights(data, data.shape.n, 1.5);
  return fitting(data, [=, &data] {
    return fit(data.x, data.y,
               {.weights = data.shape.y(weights.at(), data.machine.memory), .device = data.machine.device});
  });
}

/// A quarter of the columns become the targets.
Job many_targets(Data& data) {
  const Index k = divide_up(data.shape.d, 4);
  return {[k, &data] {
    (void)fit(data.x.slice_cols(0, std::max(Index{1}, data.shape.d - k)), data.x.slice_cols(data.shape.d - k, k),
              options_for(data));
  }};
}

Job predictions(Data& data) {
  const Array out(data, data.shape.n, 0);
  return {[=, &data] {
    predict(data.x, data.start, {out.at(), data.shape.type, data.machine.memory, data.shape.n, 1, 1, 1},
            data.machine.device);
  }};
}

Job mini_batches(Data& data) {
  return {[&data] {
    (void)descend(data.x, data.y, options_for(data), {.learning_rate = 1e-9, .epochs = 1, .batch_size = 1024});
  }};
}

Job thousand_epochs(Data& data) {
  return {[&data] { (void)descend(data.x, data.y, options_for(data), {.learning_rate = 1e-9, .epochs = 1000}); }};
}

Job descent_to_the_end(Data& data) {
  return fitting(data, [&data] { return descend(data.x, data.y, options_for(data)); });
}

Job streaming(Data& data) {
  return fitting(data, [&data] {
    constexpr Index kChunk = 100'000;
    Accumulator rows(data.shape.d);
    for (Index first = 0; first < data.shape.n; first += kChunk) {
      const Index count = std::min(kChunk, data.shape.n - first);
      rows.add(data.x.slice_rows(first, count), data.y.slice_rows(first, count), {}, data.machine.device);
    }
    return rows.solve();
  });
}

Job row_by_row(Data& data) {
  return {[&data] {
    Accumulator rows(data.shape.d);
    for (Index i = 0; i < std::min<Index>(data.shape.n, 10'000); ++i)
      rows.add(data.x.slice_rows(i, 1), data.y.slice_rows(i, 1), {}, data.machine.device);
  }};
}

template <Covariance Kind>
Job summary(Data& data) {
  return fitting(data, [&data] { return summarize(data.x, data.y, options_for(data), {Kind}); });
}

template <Validation Kind>
Job hundred_penalties(Data& data) {
  RidgeOptions ridge{.validation = Kind};
  for (int i = 0; i < 100; ++i) ridge.penalties.push_back(std::pow(10, 0.1 * i - 3));
  return {[ridge, &data] { (void)fit_ridge(data.x, data.y, options_for(data), ridge); }};
}

Job one_lasso(Data& data) {
  return {[&data] { (void)fit_lasso(data.x, data.y, options_for(data), {.penalties = {0.01}}); }};
}

Job hundred_lassos(Data& data) {
  return {[&data] { (void)fit_lasso(data.x, data.y, options_for(data), {.folds = 5}); }};
}

Job non_negative(Data& data) {
  return {[&data] { (void)fit_constrained(data.x, data.y, options_for(data), {.positive = true}); }};
}

/// Groups of 16 d rows; or of 3 to 31 times d, with one that has a tenth of all.
template <bool Ragged>
Job groups(Data& data) {
  std::vector<Index> offsets{0};
  for (Index g = 0; offsets.back() < data.shape.n; ++g) {
    const Index size = !Ragged ? 16 * data.shape.d : g == 7 ? data.shape.n / 10 : (3 + g * g % 29) * data.shape.d;
    offsets.push_back(std::min(data.shape.n, offsets.back() + size));
  }
  return {[offsets, &data] {
    (void)fit_groups(data.x, data.y, {.offsets = labels(offsets), .memory = data.machine.memory}, options_for(data));
  }};
}

template <Stencil Kind, bool Intercept>
Operation on_stencils(const std::string& name) {
  return {name, [](Data& data) { return stencils(data, Kind, Intercept); }, "by_hand",
          [](Data& data) { return stencils_by_hand(data, Intercept); }};
}

}  // namespace

const std::vector<Operation>& operations() {
  static const std::vector<Operation> all{
      {"fit", plain_fit, "recipe", recipe_fit, true},
      {"gradient", plain_gradient, "two_gemv", recipe_gradient, true},
      {"predict", predictions, "gemv", recipe_predict},
      {"queued_gradient", gradient_steps<false>, "two_gemv", recipe_gradient_steps<false>},
      {"graph_gradient", gradient_steps<true>, "two_gemv", recipe_gradient_steps<true>},
      {"queued_predict", prediction_steps, "gemv", recipe_prediction_steps},
      {"new_target", new_target, "gemv_potrs", recipe_new_target},
      {"queued_new_target", new_target_steps, "gemv_potrs", recipe_new_target_steps},
      {"fit_from_c", through_c, "fit", plain_fit},
      {"host_data", from_the_host, "fit", plain_fit},
      {"weights", weighted_fit, "fit", plain_fit},
      {"many_targets", many_targets, "fit", plain_fit},
      {"mini_batch_epoch", mini_batches, "fit", plain_fit},
      {"1000_epochs", thousand_epochs, "fit", plain_fit},
      {"descent", descent_to_the_end, "fit", plain_fit},
      {"collinear", plain_fit, "fit", plain_fit, false, Hardness::collinear},
      {"condition_1e9", plain_fit, "fit", plain_fit, false, Hardness::ill_conditioned},
      {"streaming", streaming, "fit", plain_fit},
      {"10000_single_rows", row_by_row, "fit", plain_fit},
      {"summary", summary<Covariance::classical>, "fit", plain_fit},
      {"hc3", summary<Covariance::hc3>, "fit", plain_fit},
      {"100_ridges_5_folds", hundred_penalties<Validation::k_fold>, "fit", plain_fit},
      {"100_ridges_loo", hundred_penalties<Validation::leave_one_out>, "fit", plain_fit},
      {"lasso", one_lasso, "fit", plain_fit},
      {"100_lassos_5_folds", hundred_lassos, "fit", plain_fit},
      {"non_negative", non_negative, "fit", plain_fit},
      {"groups", groups<false>, "fit", plain_fit},
      {"ragged_groups", groups<true>, "fit", plain_fit},
      on_stencils<Stencil::round, true>("stencils"),
      on_stencils<Stencil::flat, true>("flat_stencils"),
      on_stencils<Stencil::skewed, true>("skewed_stencils"),
      on_stencils<Stencil::round, false>("stencils_at_0"),
      on_stencils<Stencil::flat, false>("flat_stencils_at_0"),
      on_stencils<Stencil::skewed, false>("skewed_stencils_at_0"),
  };
  return all;
}

}  // namespace linreg::bench
