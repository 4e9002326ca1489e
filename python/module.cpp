// linreg._core: the calls of the library, each without the GIL.
#include "command.hpp"
#include "conversions.hpp"
#include "data/cuda_module.hpp"
#include "penalties.hpp"

namespace linreg::python {
namespace {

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
  BorrowingFactorization(nb::handle features, const nb::dict& members)
      : x(features), given(members), factor(released([&] { return Factorization(x.view, given.value); })) {}

  Features x;
  OptionsFromPython<Options> given;
  Factorization factor;
};

void define_factorization(nb::module_& module) {
  using Self = BorrowingFactorization;
  nb::class_<Self>(module, "Factorization")
      .def(nb::init<nb::handle, nb::dict>())
      .def("solve",
           [](const Self& self, const Array& y) {
             Result result = released([&, view = view_of(y)] { return self.factor.solve(view); });
             return nb::make_tuple(to_python(std::move(result.coefficients)), to_python(std::move(result.intercepts)));
           })
      .def("rank", [](const Self& self) { return self.factor.rank(); })
      .def("condition", [](const Self& self) { return self.factor.condition(); });
}

void define_joint_tests(nb::module_& module) {
  const auto run = [](const nb::dict& members, const auto&... arguments) {
    const Summary summary = summary_of(members);
    const JointTest test = released([&] { return joint_test(summary, arguments...); });
    return nb::make_tuple(test.f_statistic, test.p_value, test.df_numerator, test.df_denominator, test.reasons);
  };
  module.def("test_matrix", [run](const nb::dict& summary, const Array& matrix, const Doubles& values, Index target) {
    return run(summary, view_of(matrix), values_of(values), target);
  });
  module.def("test_text", [run](const nb::dict& summary, std::string_view text, const std::vector<std::string>& names,
                                Index target) { return run(summary, text, names, target); });
}

/// They need not lie beside this package: on a cluster it may be the user's, and they the site's.
void look_for_nvidia_wheels() {
  const nb::object encode = nb::module_::import_("os").attr("fsencode");
  const nb::object sites = nb::module_::import_("sys").attr("path");
  for (const nb::handle site : sites) {
    if (nb::isinstance<nb::str>(site)) look_for_nvidia_wheels_in(nb::bytes(encode(site)).c_str());
  }
}

void define(nb::module_& module) {
  nb::register_exception_translator(translate);
  module.attr("version") = version();
  nb::class_<Device>(module, "Device")
      .def(nb::init<>())
      .def_static("cpu", &Device::cpu)
      .def_static("current_cuda", &Device::current_cuda)
      .def_static("cuda", [](int index) { return Device::cuda(index); });
  nb::class_<Problem>(module, "Problem").def(nb::init<nb::handle, Array, nb::dict>());
  // Most fits are never asked for their statistics, and converting those takes longer than a small fit does.
  nb::class_<Summary>(module, "Summary")
      .def("result", [](const Summary& self) { return to_python<Result>(self); })
      .def("__getitem__", member_to_python<Summary>)
      .def("members", [](const Summary& self) { return to_python(self); });
  look_for_nvidia_wheels();
  define_command(module);
  define_accumulator(module);
  define_factorization(module);
  define_joint_tests(module);
  define_penalties(module);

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
  module.def("fit_rolling", [](const Problem& p, Index window, const nb::dict& members) {
    const OptionsFromPython<RollingOptions> rolling(members);
    return groups_to_python(released([&] { return fit_rolling(p.x, p.y, window, rolling.value, p.options()); }));
  });
  module.def("descend", [](const Problem& p, const nb::dict& members) {
    const OptionsFromPython<DescentOptions> descent(members);
    return to_python(released([&] { return descend(p.x, p.y, p.options(), descent.value); }));
  });
  module.def("gradient", [](const Problem& p, const Doubles& w, nb::handle b) {
    const Model model = model_of(w, b, p.y.cols);
    Gradient at = released([&] { return gradient(p.x, p.y, model, p.options()); });
    return nb::make_tuple(to_python(std::move(at.coefficients)), to_python(std::move(at.intercepts)), at.loss);
  });
  module.def("predict", [](nb::handle x, const Doubles& w, nb::handle b, const Device& device, const Array& out) {
    const Features features(x);
    const OutputView to = view_of(out);
    const Model model = model_of(w, b, to.cols);
    released([&] { predict(features.view, model, to, device); });
  });
  module.def("predict_absorbed", [](const Array& x, const nb::dict& members, const nb::dict& given, const Array& out) {
    const OptionsFromPython<Options> options(given);
    const Summary model = summary_of(members);
    released([&] { predict(view_of(x), options.value.absorb, model, view_of(out), options.value.device); });
  });
  module.def("covariance",
             [](const nb::dict& summary, Index target) { return to_python(covariance(summary_of(summary), target)); });
  module.def(
      "intervals",
      [](nb::handle x, nb::handle members, bool of_new, double confidence, const Array& out, const Device& device,
         const std::optional<Array>& weights) {
        const Summary summary = summary_of(members);
        const Features features(x);
        released([&] {
          intervals(features.view, summary, of_new ? Interval::prediction : Interval::confidence, confidence,
                    view_of(out), device, weights ? std::optional<MatrixView>(view_of(*weights)) : std::nullopt);
        });
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("explain", explain);
  module.def("diagnose", [](const Problem& p, nb::handle members, const Array& out) {
    const Summary summary = summary_of(members);
    released([&] { diagnose(p.x, p.y, summary, view_of(out), p.options()); });
  });
}

}  // namespace
}  // namespace linreg::python

NB_MODULE(_core, module) { linreg::python::define(module); }
