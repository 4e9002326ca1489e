// What the C interface's handles on results and accumulators hold.
#pragma once

#include <map>
#include <variant>

#include "api/c_api.hpp"
#include "base/errors.hpp"
#include "base/fields.hpp"

// NOLINTBEGIN(readability-identifier-naming)
struct linreg_accumulator {
  linreg::Accumulator value;
  /// Options that `add` was given and has no use for. They are kept so that none is dropped in silence.
  bool given_ridge = false, given_no_intercept = false, given_rank_tolerance = false;
};

struct linreg_result {
  template <class T>
  explicit linreg_result(T result) : value(std::move(result)) {
    auto& held = std::get<T>(value);
    if constexpr (std::is_same_v<T, linreg::GroupFits>) {
      describe(held, [&](const char* name, const linreg::MatrixView& view) { views[name] = view; });
    } else {
      describe(held, [&](const char* name, auto& member) { list(name, member); });
    }
  }

  template <class T>
  void list(const std::string& name, T& member) {
    if constexpr (std::is_same_v<T, std::vector<double>>) {
      views[name] = linreg::column(member);
    } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      list(name, converted[name] = {static_cast<double>(member)});
    } else if constexpr (std::is_same_v<T, std::optional<linreg::Index>>) {
      list(name, converted[name] = std::vector<double>(member ? 1 : 0, static_cast<double>(member.value_or(0))));
    } else if constexpr (std::is_same_v<T, std::vector<linreg::Dependency>>) {
      for (const linreg::Dependency& dependency : member) {
        std::ranges::copy(dependency.columns, std::back_inserter(converted[name + ".columns"]));
        converted[name + ".sizes"].push_back(static_cast<double>(dependency.columns.size()));
        converted[name + ".exact"].push_back(dependency.exact ? 1 : 0);
      }
      for (const char* part : {".columns", ".sizes", ".exact"}) list(name + part, converted[name + part]);
    } else if constexpr (std::is_same_v<T, std::vector<linreg::Effects>>) {
      for (const linreg::Effects& effects : member)
        converted[name + ".sizes"].push_back(static_cast<double>(effects.levels.size()));
      if (!member.empty()) list(name + ".sizes", converted[name + ".sizes"]);
    } else {
      describe(member, [&](const char* inner, auto& part) { list(name + "." + inner, part); });
    }
  }

  std::variant<linreg::Result, linreg::Gradient, linreg::DescentResult, linreg::Summary, linreg::RidgeResult,
               linreg::GroupFits, linreg::LassoResult, linreg::ConstrainedResult>
      value;
  std::map<std::string, std::vector<double>> converted;
  std::map<std::string, linreg::MatrixView> views;
};
// NOLINTEND(readability-identifier-naming)

namespace linreg::c_api {

template <class T>
const T& held(const linreg_result* result, const char* maker) {
  const T* const found = std::get_if<T>(&required(result).value);
  if (found == nullptr) fail(ErrorCode::invalid_argument, "the result must come from ", maker);
  return *found;
}

inline const Model& model_in(const linreg_result* result) {
  const auto take = []<class T>(const T& value) -> const Model& {
    if constexpr (std::is_base_of_v<Model, T>) {
      return value;
    } else {
      fail(ErrorCode::invalid_argument, "a gradient or the fits of groups are not one model");
    }
  };
  return std::visit(take, required(result).value);
}

/// The accumulator, once it is clear that `options` repeats what was given to `add`.
inline const Accumulator& to_solve(const linreg_accumulator* accumulator, const Options& options,
                                   bool chooses_ridge = false) {
  const auto check = [](bool dropped, const char* name) {
    if (dropped)
      fail(ErrorCode::invalid_argument, name,
           " was given to `add`, where it has no effect: give it to the call that solves");
  };
  check(required(accumulator).given_ridge && options.ridge == 0 && !chooses_ridge, "ridge");
  check(accumulator->given_no_intercept && options.intercept, "no_intercept");
  check(accumulator->given_rank_tolerance && options.rank_tolerance == 0, "rank_tolerance");
  return accumulator->value;
}

template <class Handle, class F>
linreg_status make(Handle** out, F maker) {
  return call_from_c([&] { hand_over(out, maker); });
}

template <class Handle, class F>
linreg_status make_collectively(const linreg_options* options, Handle** out, F maker) {
  return call_collective_from_c(team_in(options), [&] { hand_over(out, maker); });
}

}  // namespace linreg::c_api
