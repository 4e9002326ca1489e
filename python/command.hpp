#pragma once

#include <nanobind/nanobind.h>

namespace linreg::python {

void define_command(nanobind::module_& module);

}  // namespace linreg::python
