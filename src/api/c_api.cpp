#include "api/c_api.hpp"

#include <cstring>

#include "api/c_arguments.hpp"
#include "api/c_handles.hpp"
#include "base/archive.hpp"

using namespace linreg;         // NOLINT(google-build-using-namespace): the functions below are outside it.
using namespace linreg::c_api;  // NOLINT(google-build-using-namespace)

namespace {

thread_local char last_error[1024] = "";

void hand_over_bytes(std::span<const std::byte> saved, const char* name, void* bytes, size_t* size) {
  if (bytes != nullptr && required(size) < saved.size())
    fail(ErrorCode::invalid_argument, name, " needs ", saved.size(), " bytes, not ", *size);
  required(size) = saved.size();
  if (bytes != nullptr) std::memcpy(bytes, saved.data(), saved.size());
}

std::span<const std::byte> to_span(const void* bytes, size_t size) {
  return {static_cast<const std::byte*>(bytes), bytes != nullptr ? size : 0};
}

}  // namespace

linreg_status linreg::call_from_c(const std::function<void()>& call) noexcept {
  const auto keep = [](const char* message, ErrorCode code) {
    (void)std::snprintf(last_error, sizeof last_error, "%s", message);
    return static_cast<linreg_status>(code);
  };
  try {
    call();
    return LINREG_OK;
  } catch (const Error& error) {
    return keep(error.what(), error.code());
  } catch (const std::bad_alloc&) {
    return keep("the host ran out of memory", ErrorCode::out_of_memory);
  } catch (const std::exception& error) {
    return keep(error.what(), ErrorCode::invalid_argument);
  } catch (...) {
    return keep("a callback threw an exception", ErrorCode::invalid_argument);
  }
}

const char* linreg_version() { return version(); }
const char* linreg_last_error() { return last_error; }

linreg_status linreg_refuse(const char* message) {
  return call_from_c([&] { fail(ErrorCode::invalid_argument, &required(message)); });
}

linreg_status linreg_device_automatic(linreg_device** device) { return make(device, Device::automatic); }

linreg_status linreg_device_current_cuda(linreg_device** device) { return make(device, Device::current_cuda); }

linreg_status linreg_device_cpu(int threads, linreg_device** device) {
  return make(device, [&] { return Device::cpu(threads); });
}

linreg_status linreg_device_cuda(int index, void* stream, size_t memory_limit, linreg_device** device) {
  return make(device, [&] { return Device::cuda(index, stream, memory_limit); });
}

linreg_status linreg_device_description(const linreg_device* device, char* text, size_t size) {
  return call_from_c(
      [&] { (void)std::snprintf(&required(text), size, "%s", to_device(device).description().c_str()); });
}

linreg_status linreg_fit(linreg_view x, linreg_view y, const linreg_options* options, linreg_result** result) {
  return make_collectively(options, result, [&] { return fit(to_view(x), to_view(y), to_options(options)); });
}

linreg_status linreg_gradient(linreg_view x, linreg_view y, linreg_model model, const linreg_options* options,
                              linreg_result** result) {
  return make_collectively(options, result,
                           [&] { return gradient(to_view(x), to_view(y), to_model(model), to_options(options)); });
}

linreg_status linreg_descend(linreg_view x, linreg_view y, const linreg_options* options,
                             const linreg_descent_options* descent, linreg_result** result) {
  return make_collectively(options, result,
                           [&] { return descend(to_view(x), to_view(y), to_options(options), to_options(descent)); });
}

linreg_status linreg_summarize(linreg_view x, linreg_view y, const linreg_options* options,
                               const linreg_summary_options* summary, linreg_result** result) {
  return make_collectively(options, result, [&] {
    return summarize(to_view(x), to_view(y), to_options(options), to_options(summary, x.rows));
  });
}

linreg_status linreg_fit_ridge(linreg_view x, linreg_view y, const linreg_options* options,
                               const linreg_ridge_options* ridge, linreg_result** result) {
  return make_collectively(options, result, [&] {
    return fit_ridge(to_view(x), to_view(y), to_options(options), to_options(ridge, x.rows));
  });
}

linreg_status linreg_fit_groups(linreg_view x, linreg_view y, const linreg_options* options,
                                const linreg_group_options* groups, linreg_result** result) {
  return make(result, [&] { return fit_groups(to_view(x), to_view(y), to_options(groups), to_options(options)); });
}

linreg_status linreg_predict(linreg_view x, linreg_model model, linreg_view out, const linreg_device* device) {
  return call_from_c([&] { predict(to_view(x), to_model(model), to_view(out), to_device(device)); });
}

linreg_status linreg_intervals(linreg_view x, const linreg_result* summary, int kind, double confidence,
                               linreg_view out, const linreg_device* device) {
  linreg_options options{};
  options.size = sizeof options;
  options.device = device;
  return linreg_weighted_intervals(x, summary, kind, confidence, out, &options);
}

linreg_status linreg_weighted_intervals(linreg_view x, const linreg_result* summary, int kind, double confidence,
                                        linreg_view out, const linreg_options* options) {
  return call_from_c([&] {
    const Options given = to_options(options);
    if (given.mask) fail(ErrorCode::invalid_argument, "intervals take no mask");
    if (!given.absorb.empty()) fail(ErrorCode::invalid_argument, "intervals take no absorbed categories");
    intervals(to_view(x), held<Summary>(summary, "a summary"), static_cast<Interval>(kind), confidence, to_view(out),
              given.device, given.weights);
  });
}

linreg_status linreg_diagnose(linreg_view x, linreg_view y, const linreg_result* summary, linreg_view out,
                              const linreg_options* options) {
  return call_from_c([&] {
    diagnose(to_view(x), to_view(y), held<Summary>(summary, "a summary"), to_view(out), to_options(options));
  });
}

linreg_status linreg_covariance(const linreg_result* summary, int64_t target, double* out, int64_t count) {
  return call_from_c([&] {
    const std::vector<double> values = covariance(held<Summary>(summary, "a summary"), target);
    if (count != std::ssize(values))
      fail(ErrorCode::invalid_argument, "the covariance has ", values.size(), " values, not ", count);
    std::ranges::copy(values, &required(out));
  });
}

linreg_status linreg_get(const linreg_result* result, const char* name, linreg_view* values) {
  return call_from_c([&] {
    const auto& views = required(result).views;
    const auto found = views.find(&required(name));
    if (found == views.end()) {
      std::string names;
      for (const auto& [known, view] : views) names += " " + known;
      fail(ErrorCode::invalid_argument, "the result has no ", name, "; it has", names);
    }
    const MatrixView& view = found->second;
    required(values) = {view.data,       LINREG_F64,     static_cast<int32_t>(view.memory), view.rows, view.cols,
                        view.row_stride, view.col_stride};
  });
}

linreg_status linreg_explain(int64_t reasons, char* text, size_t size) {
  return call_from_c([&] {
    std::string lines;
    for (const std::string& sentence : explain(reasons)) lines += (lines.empty() ? "" : "\n") + sentence;
    (void)std::snprintf(&required(text), size, "%s", lines.c_str());
  });
}

linreg_status linreg_table(const linreg_result* summary, const linreg_table_options* names, char* text, size_t* size) {
  return call_from_c([&] {
    const std::string lines = table(held<Summary>(summary, "a summary"), to_options(names));
    hand_over_bytes(to_span(lines.c_str(), lines.size() + 1), "the table", text, size);
  });
}

const char* linreg_member_name(const linreg_result* result, int64_t index) {
  if (result == nullptr || index < 0 || index >= std::ssize(result->views)) return nullptr;
  return std::next(result->views.begin(), index)->first.c_str();
}

linreg_status linreg_get_model(const linreg_result* result, linreg_model* model) {
  return call_from_c([&] {
    const Model& found = model_in(result);
    if (!found.effects.empty())
      fail(ErrorCode::invalid_argument, "the model has absorbed effects: use linreg_get_absorbed_model");
    required(model) = from_model(found);
  });
}

linreg_status linreg_get_labels(const linreg_result* groups, linreg_labels* labels) {
  return call_from_c([&] {
    const std::vector<Index>& found = held<GroupFits>(groups, "linreg_fit_groups").labels;
    required(labels) = {found.data(), std::ssize(found), LINREG_HOST};
  });
}

linreg_status linreg_summary_save(const linreg_result* summary, void* bytes, size_t* size) {
  return call_from_c(
      [&] { hand_over_bytes(to_bytes(held<Summary>(summary, "a summary")), "the summary", bytes, size); });
}

linreg_status linreg_summary_load(const void* bytes, size_t size, linreg_result** summary) {
  return make(summary, [&] {
    Reader reader(to_span(bytes, size));
    auto loaded = reader.take<Summary>();
    if (loaded.intercepts.empty() || !reader.rest().empty()) fail(ErrorCode::invalid_data, "this is not a summary");
    return loaded;
  });
}

linreg_status linreg_factorization_create(linreg_view x, const linreg_options* options,
                                          linreg_factorization** factorization) {
  return make_collectively(options, factorization, [&] {
    return linreg_factorization{Factorization(to_view(x), to_options(options)), team_in(options)};
  });
}

linreg_status linreg_factorization_solve(const linreg_factorization* factorization, linreg_view y,
                                         linreg_result** result) {
  return call_collective_from_c(factorization != nullptr ? factorization->team : nullptr, [&] {
    hand_over(result, [&] { return required(factorization).value.solve(to_view(y)); });
  });
}

linreg_status linreg_factorization_size(const linreg_factorization* factorization, int64_t* rows, int64_t* features,
                                        int64_t* rank, double* condition) {
  return call_from_c([&] {
    const Factorization& value = required(factorization).value;
    if (rows != nullptr) *rows = value.rows();
    if (features != nullptr) *features = value.features();
    if (rank != nullptr) *rank = value.rank();
    if (condition != nullptr) *condition = value.condition();
  });
}

linreg_status linreg_accumulator_create(int64_t features, int64_t targets, linreg_accumulator** accumulator) {
  return make(accumulator, [&] { return Accumulator(features, targets); });
}

linreg_status linreg_accumulator_add(linreg_accumulator* accumulator, linreg_view x, linreg_view y,
                                     const linreg_options* options) {
  return call_from_c([&] {
    const Options given = to_options(options);
    if (given.team != nullptr)
      fail(ErrorCode::invalid_argument, "`add` is not collective, and takes no team: each rank adds its own rows");
    if (!given.absorb.empty()) fail(ErrorCode::invalid_argument, "an accumulator takes no absorbed categories");
    required(accumulator).value.add(to_view(x), to_view(y), given.weights, given.device, given.mask);
    accumulator->given_ridge |= given.ridge != 0;
    accumulator->given_no_intercept |= !given.intercept;
    accumulator->given_rank_tolerance |= given.rank_tolerance != 0;
  });
}

linreg_status linreg_accumulator_merge(linreg_accumulator* accumulator, const linreg_accumulator* other) {
  return call_from_c([&] { required(accumulator).value.merge(required(other).value); });
}

linreg_status linreg_accumulator_merge_across(linreg_accumulator* accumulator, linreg_team* team) {
  return call_collective_from_c(team, [&] { required(accumulator).value.merge_across(*required(team).value); });
}

linreg_status linreg_accumulator_decay(linreg_accumulator* accumulator, double factor) {
  return call_from_c([&] { required(accumulator).value.decay(factor); });
}

linreg_status linreg_accumulator_reset(linreg_accumulator* accumulator) {
  return call_from_c([&] {
    required(accumulator).value.reset();
    accumulator->given_ridge = accumulator->given_no_intercept = accumulator->given_rank_tolerance = false;
  });
}

linreg_status linreg_accumulator_size(const linreg_accumulator* accumulator, int64_t* features, int64_t* targets,
                                      int64_t* rows, double* weight) {
  return call_from_c([&] {
    const Accumulator& value = required(accumulator).value;
    if (features != nullptr) *features = value.features();
    if (targets != nullptr) *targets = value.targets();
    if (rows != nullptr) *rows = value.rows();
    if (weight != nullptr) *weight = value.weight();
  });
}

linreg_status linreg_accumulator_solve(const linreg_accumulator* accumulator, const linreg_options* options,
                                       linreg_result** result) {
  return make_collectively(options, result, [&] {
    const Options given = to_options(options);
    return to_solve(accumulator, given).solve(given);
  });
}

linreg_status linreg_accumulator_summarize(const linreg_accumulator* accumulator, const linreg_options* options,
                                           const linreg_summary_options* summary, linreg_result** result) {
  return make_collectively(options, result, [&] {
    const Options given = to_options(options);
    return to_solve(accumulator, given).summarize(given, to_options(summary, 0));
  });
}

linreg_status linreg_accumulator_fit_ridge(const linreg_accumulator* const* folds, int64_t count,
                                           const linreg_options* options, const linreg_ridge_options* ridge,
                                           linreg_result** result) {
  return make(result, [&] {
    const Options given = to_options(options);
    if (const Index wanted = complete(ridge).folds; wanted != 0 && wanted != count) {
      fail(ErrorCode::invalid_argument, "each accumulator is a fold, so there are ", count, " folds, not ", wanted);
    }
    std::vector<Accumulator> copies;
    copies.reserve(std::max<Index>(count, 0));
    for (Index i = 0; i < count; ++i) copies.push_back(to_solve((&required(folds))[i], given, true));
    return Accumulator::fit_ridge(copies, given, to_options(ridge, 0));
  });
}

linreg_status linreg_accumulator_save(const linreg_accumulator* accumulator, void* bytes, size_t* size) {
  return call_from_c([&] { hand_over_bytes(required(accumulator).value.save(), "the checkpoint", bytes, size); });
}

linreg_status linreg_accumulator_load(const void* bytes, size_t size, linreg_accumulator** accumulator) {
  return make(accumulator, [&] { return Accumulator::load(to_span(bytes, size)); });
}

void linreg_device_free(linreg_device* device) { delete device; }
void linreg_team_free(linreg_team* team) { delete team; }
void linreg_result_free(linreg_result* result) { delete result; }
void linreg_accumulator_free(linreg_accumulator* accumulator) { delete accumulator; }
void linreg_factorization_free(linreg_factorization* factorization) { delete factorization; }
