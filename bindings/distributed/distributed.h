// The parts of the submodule `_distributed`.
#pragma once

#include "bindings/python.h"

namespace pullback::python {

void bind_launch(nb::module_& module);
void bind_collectives(nb::module_& module);
void bind_layouts(nb::module_& module);
void bind_dtensor(nb::module_& module);
void bind_parallel(nb::module_& module);
void bind_checkpoint(nb::module_& module);

}  // namespace pullback::python
