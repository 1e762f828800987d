// The parts of gemmsmith._gemmsmith, which the package's Python calls. _gemmsmith.pyi has the signatures.
#pragma once

#include <nanobind/nanobind.h>

namespace gemmsmith::python {

void define_arrays(nanobind::module_& module);
void define_named_tensors(nanobind::module_& module);
void define_passes(nanobind::module_& module);
void define_products(nanobind::module_& module);
void define_replay(nanobind::module_& module);
void define_settings(nanobind::module_& module);
void define_tuning(nanobind::module_& module);
void define_weights(nanobind::module_& module);

}  // namespace gemmsmith::python
