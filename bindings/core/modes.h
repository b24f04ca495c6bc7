// Dispatch modes that Python enters and leaves by calls, instead of for one scope.
#pragma once

#include "bindings/python.h"
#include "pullback/core/dispatch/layers.h"

namespace pullback::python {

/// The thread holds the mode's Python object until it leaves the mode, as the program may drop it earlier.
template <std::derived_from<Mode> BoundMode>
void enter_mode(BoundMode& mode) {
  nb::find(mode).inc_ref();
  mode.outer = std::exchange(pullback::detail::thread_state.mode, &mode);
}

template <std::derived_from<Mode> BoundMode>
void leave_mode(BoundMode& mode) {
  check(pullback::detail::thread_state.mode == &mode,
        "dispatch modes and profilers must be left in the reverse order of their entry, on the same thread");
  pullback::detail::thread_state.mode = mode.outer;
  nb::find(mode).dec_ref();
}

}  // namespace pullback::python
