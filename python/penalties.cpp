// The lasso and constraints, on rows and on an accumulator.
#include "penalties.hpp"

#include "conversions.hpp"

namespace linreg::python {

void define_penalties(nb::module_& module) {
  module.def("fit_lasso", [](const Problem& p, const nb::dict& members) {
    const OptionsFromPython<LassoOptions> lasso(members);
    return to_python(released([&] { return fit_lasso(p.x, p.y, p.options(), lasso.value); }));
  });
  module.def("fit_lasso", [](const Accumulator& rows, const nb::dict& given, const nb::dict& members) {
    const OptionsFromPython<Options> options(given);
    const OptionsFromPython<LassoOptions> lasso(members);
    return to_python(released([&] { return rows.fit_lasso(options.value, lasso.value); }));
  });
  module.def("fit_constrained", [](const Problem& p, const nb::dict& members) {
    const OptionsFromPython<Constraints> constraints(members);
    return to_python(released([&] { return fit_constrained(p.x, p.y, p.options(), constraints.value); }));
  });
  module.def("fit_constrained", [](const Accumulator& rows, const nb::dict& given, const nb::dict& members) {
    const OptionsFromPython<Options> options(given);
    const OptionsFromPython<Constraints> constraints(members);
    return to_python(released([&] { return rows.fit_constrained(options.value, constraints.value); }));
  });
}

}  // namespace linreg::python
