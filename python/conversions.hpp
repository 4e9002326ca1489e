// Arrays to views, dictionaries to options, and results to dictionaries.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "api/options.hpp"
#include "base/fields.hpp"
#include "base/huge_pages.hpp"
#include "base/interrupt.hpp"
#include "features.hpp"

namespace linreg::python {

namespace nb = nanobind;

using Array = nb::ndarray<nb::ro>;
using Integers = nb::ndarray<nb::ro, Index, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Doubles = nb::ndarray<nb::ro, double, nb::c_contig, nb::device::cpu>;

/// CuPy divides strides in bytes by an unsigned size, which turns a negative one into a huge one. Going back to bytes,
/// modulo 2^64, restores it, and changes no other.
inline Index stride_of(const Array& array, std::size_t axis) {
  const auto bytes = static_cast<Index>(static_cast<std::uint64_t>(array.stride(axis)) * array.itemsize());
  return bytes / static_cast<Index>(array.itemsize());
}

inline Memory memory_of(const Array& array) {
  const int type = array.device_type();
  if (type == nb::device::cuda::value || type == nb::device::cuda_managed::value) return Memory::device;
  if (type == nb::device::cpu::value || type == nb::device::cuda_host::value) return Memory::host;
  throw nb::value_error("an array must lie on the host or on a CUDA device");
}

inline Mask mask_of(const Array& array) {
  if (array.dtype() != nb::dtype<bool>() || array.ndim() != 1)
    throw nb::value_error("a mask must be bool, with one dimension");
  return {array.data(), static_cast<Index>(array.size()), memory_of(array), sizeof(bool), stride_of(array, 0)};
}

/// NumPy cannot export bfloat16, so the package passes its bits as uint16, and converts any true uint16 beforehand.
inline ElementType type_of(const Array& array) {
  const auto of_16_bits = [](nb::dlpack::dtype_code code) {
    return nb::dlpack::dtype{static_cast<std::uint8_t>(code), 16, 1};
  };
  const nb::dlpack::dtype type = array.dtype();
  if (type == nb::dtype<double>()) return ElementType::f64;
  if (type == nb::dtype<float>()) return ElementType::f32;
  if (type == of_16_bits(nb::dlpack::dtype_code::Float)) return ElementType::f16;
  if (type == of_16_bits(nb::dlpack::dtype_code::Bfloat) || type == nb::dtype<std::uint16_t>())
    return ElementType::bf16;
  if (type == nb::dtype<std::int8_t>()) return ElementType::i8;
  if (type == nb::dtype<std::uint8_t>()) return ElementType::u8;
  throw nb::value_error("an array must hold floats, int8 or uint8");
}

inline OutputView view_of(const Array& array) {
  if (array.ndim() < 1 || array.ndim() > 2) throw nb::value_error("an array must have one or two dimensions");
  const bool flat = array.ndim() == 1;
  return {const_cast<void*>(array.data()),
          type_of(array),
          memory_of(array),
          static_cast<Index>(array.shape(0)),
          flat ? 1 : static_cast<Index>(array.shape(1)),
          stride_of(array, 0),
          flat ? 1 : stride_of(array, 1)};
}

inline std::vector<double> values_of(const Doubles& array) {
  std::vector<double> values = room_for(array.size());
  values.assign(array.data(), array.data() + array.size());
  return values;
}

/// An options struct, from a dictionary of its members by their C++ names. None leaves a member at its default. It
/// keeps their arrays alive.
template <class T>
class OptionsFromPython {
 public:
  explicit OptionsFromPython(const nb::dict& members) {
    for (const auto& member : members) {
      const auto name = nb::cast<std::string_view>(member.first);
      bool known = false;
      for_each_option(value, [&](std::string_view own_name, auto& option) {
        if (own_name == name) known = member.second.is_none() || assign(option, member.second);
      });
      if (!known) throw nb::type_error(("Python cannot set the option " + std::string(name)).c_str());
    }
  }

  T value;

 private:
  template <class Option>
  bool assign(Option& option, nb::handle from) {
    if constexpr (std::is_same_v<Option, std::optional<MatrixView>>) {
      option = view_of(arrays_.emplace_back(nb::cast<Array>(from)));
    } else if constexpr (std::is_same_v<Option, std::optional<Mask>>) {
      option = mask_of(arrays_.emplace_back(nb::cast<Array>(from)));
    } else if constexpr (std::is_same_v<Option, Labels>) {
      const Integers& integers = labels_.emplace_back(nb::cast<Integers>(from));
      option = {integers.data(), static_cast<Index>(integers.size())};
    } else if constexpr (std::is_same_v<Option, std::vector<Labels>>) {
      for (const nb::handle column : from) assign(option.emplace_back(), column);
    } else if constexpr (std::is_same_v<Option, std::vector<double>>) {
      option = values_of(nb::cast<Doubles>(from));
    } else if constexpr (std::is_enum_v<Option>) {
      option = static_cast<Option>(nb::cast<int>(from));
    } else if constexpr (kIsLocalOption<Option> && !std::is_same_v<Option, Device>) {
      return false;  // A team or a callback.
    } else if (!nb::try_cast(from, option)) {
      throw nb::type_error(nb::str("an option cannot be {!r}").format(from).c_str());
    }
    return true;
  }

  std::vector<Array> arrays_;
  std::vector<Integers> labels_;
};

/// The arrays of a call and its options. It keeps the arrays alive.
struct Problem {
  Problem(nb::handle given_x, const Array& targets, const nb::dict& members)
      : features(given_x), x(features.view), y(view_of(targets)), given(members), held(targets) {}

  [[nodiscard]] const Options& options() const { return given.value; }

  Features features;
  MatrixView x, y;
  OptionsFromPython<Options> given;
  Array held;
};

/// Runs Python's signal handlers, and throws what they raise.
inline void check_signals() {
  const nb::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// Runs a call without the GIL, and so that Ctrl-C can stop it.
template <class F>
auto released(F call) {
  InterruptScope interruptible(check_signals);
  const nb::gil_scoped_release release;
  return call();
}

/// numpy.empty and the type of integers, which are never released.
inline nb::handle numpy_empty, numpy_int64;

/// It waits for the first result, since NumPy's import would slow every run of the command.
inline void look_up_numpy() {
  const nb::module_ numpy = nb::module_::import_("numpy");
  numpy_int64 = nb::object(numpy.attr("int64")).release();
  numpy_empty = nb::object(numpy.attr("empty")).release();
}

/// Filling a new array takes a third of the time that nanobind takes to export a copy.
template <class T>
nb::object copy_to_numpy(const std::vector<T>& values) {
  if (!numpy_empty.is_valid()) look_up_numpy();
  nb::object array = std::is_same_v<T, Index> ? numpy_empty(values.size(), numpy_int64) : numpy_empty(values.size());
  if (!values.empty()) std::ranges::copy(values, static_cast<T*>(const_cast<void*>(nb::cast<Array>(array).data())));
  return array;
}

template <class T>
nb::object to_python(T value) {
  if constexpr (std::is_same_v<T, std::vector<double>> || std::is_same_v<T, std::vector<Index>>) {
    using Values = nb::ndarray<nb::numpy, typename T::value_type>;
    constexpr std::size_t kMostCopied = 4096;  // So few are copied faster than they are handed over.
    if (value.size() <= kMostCopied) return copy_to_numpy(value);
    auto held = std::make_unique<T>(std::move(value));
    const nb::capsule owner(held.get(), [](void* values) noexcept { delete static_cast<T*>(values); });
    T& values = *held.release();
    return Values(values.data(), {values.size()}, owner).cast();
  } else if constexpr (std::is_enum_v<T>) {
    return nb::cast(static_cast<int>(value));
  } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::optional<Index>>) {
    return nb::cast(value);
  } else if constexpr (std::is_same_v<T, std::vector<Dependency>>) {
    nb::list all;
    for (Dependency& dependency : value) all.append(nb::make_tuple(dependency.columns, dependency.exact));
    return all;
  } else if constexpr (std::is_same_v<T, std::vector<Effects>>) {
    nb::list all;
    for (Effects& effects : value) all.append(to_python(std::move(effects)));
    return all;
  } else {
    nb::dict members;
    describe(value, [&](const char* name, auto& member) { members[name] = to_python(std::move(member)); });
    return members;
  }
}

/// The one entry of that dictionary with this name.
template <class T>
nb::object member_to_python(T& value, std::string_view wanted) {
  nb::object found;
  describe(value, [&](std::string_view name, const auto& member) {
    if (name == wanted) found = to_python(member);
  });
  if (!found.is_valid()) throw nb::key_error(std::string(wanted).c_str());
  return found;
}

/// `intercepts` is an array, or one float for all targets.
inline Model model_of(const Doubles& coefficients, nb::handle intercepts, Index targets) {
  return {values_of(coefficients), PyFloat_Check(intercepts.ptr())
                                       ? std::vector(targets, PyFloat_AsDouble(intercepts.ptr()))
                                       : values_of(nb::cast<Doubles>(intercepts))};
}

template <class T>
void from_python(nb::handle from, T& value) {
  if constexpr (std::is_same_v<T, std::vector<double>>) {
    value = values_of(nb::cast<Doubles>(from));
  } else if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(nb::cast<int>(from));
  } else if constexpr (std::is_arithmetic_v<T>) {
    value = nb::cast<T>(from);
  } else if constexpr (std::is_same_v<T, std::vector<Index>>) {
    const auto integers = nb::cast<Integers>(from);
    value.assign(integers.data(), integers.data() + integers.size());
  } else if constexpr (std::is_same_v<T, std::vector<Effects>>) {
    for (const nb::handle effects : from) from_python(effects, value.emplace_back());
  } else if constexpr (!std::is_same_v<T, std::vector<Dependency>>) {
    const auto members = nb::cast<nb::dict>(from);
    describe(value, [&](const char* name, auto& member) {
      // What an earlier version did not store keeps its default.
      if (members.contains(name)) from_python(members[name], member);
    });
  }
}

/// From the extension's own Summary, or from a dictionary of its members.
inline Summary summary_of(nb::handle members) {
  if (nb::isinstance<Summary>(members)) return nb::cast<const Summary&>(members);
  Summary summary;
  from_python(members, summary);
  return summary;
}

}  // namespace linreg::python
