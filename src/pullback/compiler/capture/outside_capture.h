// Lets the library run code that a trace cannot hold.
#pragma once

#include <string_view>

#include "pullback/base/function_ref.h"

namespace pullback::compiler {

/// Runs what has been captured, and then runs `function` eagerly. Unlike `run_eagerly`, it is allowed under
/// `fullgraph`.
void outside_capture(std::string_view reason, FunctionRef<void()> function);

}  // namespace pullback::compiler
