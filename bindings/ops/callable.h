// The Python objects that call ops, and their `__torch_function__` protocol.
#pragma once

#include "bindings/ops/arguments.h"

namespace pullback::python {

/// The callable that Tensor has under this name.
nb::handle method_named(const char* name);

/// Returns a null object if no overload fits.
nb::object try_call(nb::handle callable, PythonArgs args);

/// Whether a mode is active, or one of the values, or an item of a list among them, overrides `__torch_function__`.
bool is_overridden(ListRef<PyObject*> values);
nb::object call_torch_function(nb::handle function, PythonArgs args);

}  // namespace pullback::python
