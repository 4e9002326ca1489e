// linreg._core: arrays to views, and results to dictionaries. It releases the GIL around each call.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "api/options.hpp"
#include "base/fields.hpp"
#include "base/interrupt.hpp"

namespace linreg {
namespace {

namespace nb = nanobind;

using Array = nb::ndarray<nb::ro>;
using Integers = nb::ndarray<nb::ro, Index, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Doubles = nb::ndarray<nb::ro, double, nb::c_contig, nb::device::cpu>;

/// CuPy divides strides in bytes by an unsigned size, which turns a negative one into a huge one. Going back to bytes,
/// modulo 2^64, restores it, and changes no other.
Index stride_of(const Array& array, std::size_t axis) {
  const auto bytes = static_cast<Index>(static_cast<std::uint64_t>(array.stride(axis)) * array.itemsize());
  return bytes / static_cast<Index>(array.itemsize());
}

Memory memory_of(const Array& array) {
  const int type = array.device_type();
  if (type == nb::device::cuda::value || type == nb::device::cuda_managed::value) return Memory::device;
  if (type == nb::device::cpu::value || type == nb::device::cuda_host::value) return Memory::host;
  throw nb::value_error("an array must lie on the host or on a CUDA device");
}

Mask mask_of(const Array& array) {
  if (array.dtype() != nb::dtype<bool>() || array.ndim() != 1)
    throw nb::value_error("a mask must be bool, with one dimension");
  return {array.data(), static_cast<Index>(array.size()), memory_of(array), sizeof(bool), stride_of(array, 0)};
}

OutputView view_of(const Array& array) {
  const bool single = array.dtype() == nb::dtype<float>();
  if ((!single && array.dtype() != nb::dtype<double>()) || array.ndim() < 1 || array.ndim() > 2) {
    throw nb::value_error("an array must be float32 or float64, with one or two dimensions");
  }
  const bool flat = array.ndim() == 1;
  return {const_cast<void*>(array.data()),    single ? ElementType::f32 : ElementType::f64,  memory_of(array),
          static_cast<Index>(array.shape(0)), flat ? 1 : static_cast<Index>(array.shape(1)), stride_of(array, 0),
          flat ? 1 : stride_of(array, 1)};
}

std::vector<double> values_of(const Doubles& array) { return {array.data(), array.data() + array.size()}; }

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
  Problem(const Array& features, const Array& targets, const nb::dict& members)
      : x(view_of(features)), y(view_of(targets)), given(members), held{features, targets} {}

  [[nodiscard]] const Options& options() const { return given.value; }

  MatrixView x, y;
  OptionsFromPython<Options> given;
  std::array<Array, 2> held;
};

/// Runs Python's signal handlers, and throws what they raise.
void check_signals() {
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

template <class T>
nb::object to_python(T value) {
  if constexpr (std::is_same_v<T, std::vector<double>> || std::is_same_v<T, std::vector<Index>>) {
    return nb::ndarray<nb::numpy, typename T::value_type>(value.data(), {value.size()})
        .cast();  // With no owner, a copy.
  } else if constexpr (std::is_enum_v<T>) {
    return nb::cast(static_cast<int>(value));
  } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::optional<Index>>) {
    return nb::cast(value);
  } else if constexpr (std::is_same_v<T, std::vector<Dependency>>) {
    nb::list all;
    for (Dependency& dependency : value) all.append(nb::make_tuple(dependency.columns, dependency.exact));
    return all;
  } else {
    nb::dict members;
    describe(value, [&](const char* name, auto& member) { members[name] = to_python(std::move(member)); });
    return members;
  }
}

template <class T>
void from_python(nb::handle from, T& value) {
  if constexpr (std::is_same_v<T, std::vector<double>>) {
    value = values_of(nb::cast<Doubles>(from));
  } else if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(nb::cast<int>(from));
  } else if constexpr (std::is_arithmetic_v<T>) {
    value = nb::cast<T>(from);
  } else if constexpr (!std::is_same_v<T, std::vector<Dependency>>) {
    const auto members = nb::cast<nb::dict>(from);
    describe(value, [&](const char* name, auto& member) {
      // What an earlier version did not store keeps its default.
      if (members.contains(name)) from_python(members[name], member);
    });
  }
}

Summary summary_of(const nb::dict& members) {
  Summary summary;
  from_python(members, summary);
  return summary;
}

nb::dict groups_to_python(GroupFits fits) {
  const nb::capsule owner(new std::shared_ptr<void>(fits.storage),
                          [](void* held) noexcept { delete static_cast<std::shared_ptr<void>*>(held); });
  nb::dict members;
  members["labels"] = to_python(std::move(fits.labels));
  describe(fits, [&](const char* name, const MatrixView& view) {
    if (view.cols == 0) return;
    const auto rows = static_cast<std::size_t>(view.rows);
    const auto cols = static_cast<std::size_t>(view.cols);
    members[name] = nb::ndarray<nb::numpy, double>(const_cast<void*>(view.data), {rows, cols}, owner,
                                                   {view.row_stride, view.col_stride});
  });
  return members;
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const bool of_device = error.code() == ErrorCode::device_unavailable || error.code() == ErrorCode::device_failure;
    PyErr_SetString(error.code() == ErrorCode::out_of_memory ? PyExc_MemoryError
                    : of_device                              ? PyExc_RuntimeError
                                                             : PyExc_ValueError,
                    error.what());
  }
}

void define_accumulator(nb::module_& module) {
  nb::class_<Accumulator>(module, "Accumulator")
      .def(nb::init<Index, Index>())
      .def("added",
           [](const Accumulator& self, const Problem& problem) {
             return released([&] {
               Accumulator more = self;
               more.add(problem.x, problem.y, problem.options().weights, problem.options().device,
                        problem.options().mask);
               return more;
             });
           })
      .def("solve",
           [](const Accumulator& self, const nb::dict& members) {
             const OptionsFromPython<Options> options(members);
             return to_python(released([&] { return self.solve(options.value); }));
           })
      .def("summarize",
           [](const Accumulator& self, const nb::dict& members) {
             const OptionsFromPython<Options> options(members);
             return to_python(released([&] { return self.summarize(options.value); }));
           })
      .def("__getstate__",
           [](const Accumulator& self) {
             const std::vector<std::byte> bytes = self.save();
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("__setstate__", [](Accumulator* self, const nb::bytes& bytes) {
        new (self) Accumulator(Accumulator::load({static_cast<const std::byte*>(bytes.data()), bytes.size()}));
      });
}

/// It keeps alive the arrays that its factor borrows.
struct BorrowingFactorization {
  BorrowingFactorization(const Array& features, const nb::dict& members)
      : x(features),
        given(members),
        factor(released([&, view = view_of(x)] { return Factorization(view, given.value); })) {}

  Array x;
  OptionsFromPython<Options> given;
  Factorization factor;
};

void define_factorization(nb::module_& module) {
  using Self = BorrowingFactorization;
  nb::class_<Self>(module, "Factorization")
      .def(nb::init<Array, nb::dict>())
      .def("solve",
           [](const Self& self, const Array& y) {
             Result result = released([&, view = view_of(y)] { return self.factor.solve(view); });
             return nb::make_tuple(to_python(std::move(result.coefficients)), to_python(std::move(result.intercepts)));
           })
      .def("rank", [](const Self& self) { return self.factor.rank(); })
      .def("condition", [](const Self& self) { return self.factor.condition(); });
}

void define(nb::module_& module) {
  nb::register_exception_translator(translate);
  module.attr("version") = version();
  nb::class_<Device>(module, "Device")
      .def(nb::init<>())
      .def_static("cpu", &Device::cpu)
      .def_static("current_cuda", &Device::current_cuda)
      .def_static("cuda", [](int index) { return Device::cuda(index); });
  nb::class_<Problem>(module, "Problem").def(nb::init<Array, Array, nb::dict>());
  // Most fits are never asked for their statistics, and converting those takes longer than a small fit does.
  nb::class_<Summary>(module, "Summary")
      .def("result", [](const Summary& self) { return to_python<Result>(self); })
      .def("members", [](const Summary& self) { return to_python(self); });
  define_accumulator(module);
  define_factorization(module);

  module.def("fit", [](const Problem& p) { return to_python(released([&] { return fit(p.x, p.y, p.options()); })); });
  module.def("summarize", [](const Problem& p, const nb::dict& members) {
    const OptionsFromPython<SummaryOptions> summary(members);
    return released([&] { return summarize(p.x, p.y, p.options(), summary.value); });
  });
  module.def("fit_ridge", [](const Problem& p, const nb::dict& members) {
    const OptionsFromPython<RidgeOptions> ridge(members);
    return to_python(released([&] { return fit_ridge(p.x, p.y, p.options(), ridge.value); }));
  });
  module.def("fit_groups", [](const Problem& p, const nb::dict& members) {
    const OptionsFromPython<GroupOptions> groups(members);
    return groups_to_python(released([&] { return fit_groups(p.x, p.y, groups.value, p.options()); }));
  });
  module.def("descend", [](const Problem& p, const nb::dict& members) {
    const OptionsFromPython<DescentOptions> descent(members);
    return to_python(released([&] { return descend(p.x, p.y, p.options(), descent.value); }));
  });
  module.def("gradient", [](const Problem& p, const Doubles& w, const Doubles& b) {
    return to_python(released([&] { return gradient(p.x, p.y, {values_of(w), values_of(b)}, p.options()); }));
  });
  module.def("predict", [](const Array& x, const Doubles& w, const Doubles& b, const Array& out, const Device& device) {
    released([&] { predict(view_of(x), {values_of(w), values_of(b)}, view_of(out), device); });
  });
  module.def("covariance",
             [](const nb::dict& summary, Index target) { return to_python(covariance(summary_of(summary), target)); });
  module.def(
      "intervals",
      [](const Array& x, const nb::dict& members, bool of_new, double confidence, const Array& out,
         const Device& device, const std::optional<Array>& weights) {
        const Summary summary = summary_of(members);
        released([&] {
          intervals(view_of(x), summary, of_new ? Interval::prediction : Interval::confidence, confidence, view_of(out),
                    device, weights ? std::optional<MatrixView>(view_of(*weights)) : std::nullopt);
        });
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("explain", explain);
  module.def("diagnose", [](const Problem& p, const nb::dict& members, const Array& out) {
    const Summary summary = summary_of(members);
    released([&] { diagnose(p.x, p.y, summary, view_of(out), p.options()); });
  });
}

}  // namespace
}  // namespace linreg

NB_MODULE(_core, module) { linreg::define(module); }
