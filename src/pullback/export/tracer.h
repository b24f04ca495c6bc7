// What the bindings ask of the tracer, beyond `export.h`.
#pragma once

#include <set>

#include "pullback/export/export.h"

namespace pullback::detail::exported {

/// Notes that the ops which are traced from now on belong to the module at this dotted path. Outside a trace it does
/// nothing.
void set_module_path(const std::string& path);

/// The same program, with the decomposition in place of each fused op whose name is not among `kept`.
ExportedModule expand_fused_ops(const ExportedModule& module, const std::set<std::string, std::less<>>& kept);

}  // namespace pullback::detail::exported
