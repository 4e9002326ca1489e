// The C API's arguments as those of C++.
#pragma once

#include <algorithm>
#include <cstring>

#include "api/c_api.hpp"
#include "api/options.hpp"
#include "base/errors.hpp"

struct linreg_device {  // NOLINT(readability-identifier-naming)
  linreg::Device value;
};

struct linreg_factorization {  // NOLINT(readability-identifier-naming)
  linreg::Factorization value;
  linreg_team* team;
};

namespace linreg::c_api {

static_assert(static_cast<int>(ErrorCode::team_failure) == LINREG_TEAM_FAILURE &&
              static_cast<int>(ElementType::u8) == LINREG_U8 && static_cast<int>(Memory::device) == LINREG_DEVICE &&
              static_cast<int>(Covariance::hac) == LINREG_HAC &&
              static_cast<int>(Validation::leave_one_out) == LINREG_LEAVE_ONE_OUT &&
              static_cast<int>(Validation::none) == LINREG_NO_VALIDATION &&
              static_cast<int>(Interval::prediction) == LINREG_PREDICTION &&
              static_cast<int>(QueuedStatus::bad_x) == LINREG_QUEUED_BAD_X);

/// A caller's struct may be shorter than ours, or longer if it leaves what we do not know at zero.
template <class T>
T complete(const T* given) {
  T ours{};
  if (given == nullptr) return ours;
  if (given->size < 2 * sizeof(size_t) || given->size > kLargestOptions)
    fail(ErrorCode::invalid_argument, "set the `size` of an options struct to its sizeof, not ", given->size);
  const auto* const bytes = reinterpret_cast<const char*>(given);
  const std::size_t known = std::min(given->size, sizeof ours);
  if (std::any_of(bytes + known, bytes + given->size, [](char byte) { return byte != 0; })) {
    fail(ErrorCode::invalid_argument, "an option is set that linreg ", version(), " does not have");
  }
  std::memcpy(&ours, given, known);
  return ours;
}

/// Of a view whose type is LINREG_SPARSE.
OutputView to_sparse_view(const linreg_view& view);

inline OutputView to_view(const linreg_view& view) {
  if (view.type == LINREG_SPARSE) return to_sparse_view(view);
  return {const_cast<void*>(view.data),
          static_cast<ElementType>(view.type),
          static_cast<Memory>(view.memory),
          view.rows,
          view.cols,
          view.row_stride,
          view.col_stride};
}

inline std::optional<OutputView> to_optional_view(const linreg_view& view) {
  return view.rows != 0 || view.cols != 0 || view.data != nullptr ? std::optional(to_view(view)) : std::nullopt;
}
inline ModelOutput to_model_view(const linreg_model_view& model) {
  return {to_view(model.coefficients), to_optional_view(model.intercepts)};
}
inline QueuedStatus* to_status(int32_t* status) { return reinterpret_cast<QueuedStatus*>(status); }

inline Labels to_labels(const linreg_labels& labels) {
  const auto memory = static_cast<Memory>(labels.memory & ~LINREG_INT32);
  if ((labels.memory & LINREG_INT32) == 0) return {labels.data, labels.count, memory};
  return linreg::labels(reinterpret_cast<const std::int32_t*>(labels.data), labels.count, memory);
}
inline Device to_device(const linreg_device* device) { return device != nullptr ? device->value : Device(); }

inline std::vector<double> to_values(const double* data, Index count) {
  if (count < 0 || count > Index{1} << 40) fail(ErrorCode::invalid_argument, "an array cannot have ", count, " values");
  return count == 0 ? std::vector<double>() : std::vector<double>(&required(data), data + count);
}

inline Model to_model(const linreg_model& model) {
  if (model.features < 0 || model.targets < 1 || model.features > (Index{1} << 40) / model.targets) {
    fail(ErrorCode::invalid_argument, "a model cannot have ", model.features, " features and ", model.targets,
         " targets");
  }
  return {to_values(model.coefficients, model.features * model.targets), to_values(model.intercepts, model.targets)};
}

inline linreg_model from_model(const Model& model) {
  const Index k = std::ssize(model.intercepts);
  return {model.coefficients.data(), model.intercepts.data(), std::ssize(model.coefficients) / k, k};
}

// Each sets an option from the members of a C struct. Zero leaves it at its default.

template <class T, class Number>
requires std::is_arithmetic_v<Number>
void assign(T& option, Number value) {
  if constexpr (requires { option.has_value(); }) {
    if (value != 0) option = value;
  } else {
    if (value != 0) option = static_cast<T>(value);
  }
}
inline void assign(std::optional<MatrixView>& option, const linreg_view& view) { option = to_optional_view(view); }
inline void assign(std::optional<Mask>& option, const linreg_mask& mask) {
  if (mask.data == nullptr && mask.count == 0) return;
  option = {mask.data, mask.count, static_cast<Memory>(mask.memory), mask.element_size,
            mask.stride != 0 ? mask.stride : 1};
}
inline void assign(std::vector<std::string>& option, const char* const* names, Index count) {
  if (count < 0 || (count == 0 && names != nullptr))
    fail(ErrorCode::invalid_argument, "names are given, but their count is ", count);
  for (Index i = 0; i < count; ++i) option.emplace_back(&required((&required(names))[i]));
}
inline void assign(Labels& option, const linreg_labels& labels) { option = to_labels(labels); }
inline void assign(std::vector<Labels>& option, const linreg_labels* labels, Index count) {
  if (count < 0 || (count == 0 && labels != nullptr))
    fail(ErrorCode::invalid_argument, "categories to absorb are given, but their count is ", count);
  for (Index i = 0; i < count; ++i) option.push_back(to_labels((&required(labels))[i]));
}
inline void assign(Device& option, const linreg_device* device) { option = to_device(device); }
inline void assign(Team*& option, linreg_team* team) { option = team != nullptr ? team->value.get() : nullptr; }
inline void assign(std::vector<double>& option, const double* values, Index count) {
  option = to_values(values, count);
}
inline void assign(decltype(DescentOptions::on_epoch)& option, decltype(linreg_descent_options::on_epoch) callback,
                   void* context) {
  if (callback == nullptr) return;
  option = [=](const Epoch& epoch) {
    const linreg_model model = from_model(epoch.model);
    return callback(epoch.number, epoch.loss, &model, context) == 0;
  };
}

template <class T, class C>
T from_c(const C& given) {
  T options;
  describe_options(std::type_identity<T>(), [&](const char* /*name*/, auto member, auto first, auto... more) {
    if constexpr (requires { first.member; }) {
      options.*member = given.*first.member == 0;
    } else {
      assign(options.*member, given.*first, given.*more...);
    }
  });
  return options;
}

inline Options to_options(const linreg_options* given) { return from_c<Options>(complete(given)); }
inline DescentOptions to_options(const linreg_descent_options* given) {
  return from_c<DescentOptions>(complete(given));
}
inline GroupOptions to_options(const linreg_group_options* given) { return from_c<GroupOptions>(complete(given)); }
inline TableOptions to_options(const linreg_table_options* given) { return from_c<TableOptions>(complete(given)); }

/// Labels with a count of 0 mean none, so a count that was forgotten would drop them. Only a rank with no rows has
/// that.
inline void check_counted(const linreg_labels& labels, Index rows, const char* name) {
  if (labels.count < 0 || (labels.count == 0 && labels.data != nullptr && rows != 0)) {
    fail(ErrorCode::invalid_argument, "the ", name, " are given, but their count is ", labels.count);
  }
}

inline SummaryOptions to_options(const linreg_summary_options* given, Index rows) {
  const linreg_summary_options options = complete(given);
  check_counted(options.clusters, rows, "clusters");
  check_counted(options.second_clusters, rows, "second clusters");
  return from_c<SummaryOptions>(options);
}

inline RidgeOptions to_options(const linreg_ridge_options* given, Index rows) {
  const linreg_ridge_options options = complete(given);
  check_counted(options.fold_labels, rows, "fold labels");
  if (options.penalties != nullptr && options.penalty_count == 0) {
    fail(ErrorCode::invalid_argument, "the penalties are given, but penalty_count is 0");
  }
  if (options.folds != 0 && options.validation != LINREG_K_FOLD && options.validation != LINREG_K_FOLD_R_SQUARED) {
    fail(ErrorCode::invalid_argument, "a number of folds is given, but the validation is not k-fold");
  }
  return from_c<RidgeOptions>(options);
}

}  // namespace linreg::c_api
