// Gives memory back to the Python objects that have lent it, from any thread.
#pragma once

#include "bindings/python.h"
#include "pullback/base/function_ref.h"

namespace pullback::python {

/// Runs `release` with the GIL. Python kills a thread that asks for the GIL while the interpreter ends, so from then on
/// this does nothing unless the thread has it already.
void release_with_gil(FunctionRef<void()> release);

void bind_release(nb::module_& module);

}  // namespace pullback::python
