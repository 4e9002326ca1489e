// The C API of models with absorbed effects.
#include "api/c_arguments.hpp"
#include "api/c_handles.hpp"

using namespace linreg;         // NOLINT(google-build-using-namespace): the functions below are outside it.
using namespace linreg::c_api;  // NOLINT(google-build-using-namespace)

linreg_status linreg_get_absorbed_model(const linreg_result* result, linreg_model* model, linreg_effects* effects,
                                        int64_t count) {
  return call_from_c([&] {
    const Model& found = model_in(result);
    if (count != std::ssize(found.effects))
      fail(ErrorCode::invalid_argument, "the model has the effects of ", found.effects.size(), " categories, not ",
           count);
    linreg_model& place = required(model);
    for (Index c = 0; c < count; ++c) {
      const Effects& own = found.effects[c];
      (&required(effects))[c] = {own.levels.data(), own.values.data(), std::ssize(own.levels)};
    }
    place = from_model(found);
  });
}

linreg_status linreg_predict_absorbed(linreg_view x, linreg_model model, const linreg_effects* effects, linreg_view out,
                                      const linreg_options* options) {
  return call_from_c([&] {
    const Options given = to_options(options);
    if (given.absorb.empty())
      fail(ErrorCode::invalid_argument, "the options must have the labels of the rows in `absorb`");
    Model whole = to_model(model);
    for (std::size_t c = 0; c < given.absorb.size(); ++c) {
      const linreg_effects& own = (&required(effects))[c];
      if (own.count < 1 || own.count > (Index{1} << 40) / model.targets)
        fail(ErrorCode::invalid_argument, "a category cannot have ", own.count, " levels");
      whole.effects.push_back(
          {{&required(own.levels), own.levels + own.count}, to_values(own.values, own.count * model.targets)});
    }
    predict(to_view(x), given.absorb, whole, to_view(out), given.device);
  });
}
