// Cuts a traced program into consecutive ones.
#pragma once

#include "pullback/export/export.h"

namespace pullback::detail::exported {

/// `values` has the tensor that stood for each value during tracing. `cuts` has the index of the first instruction of
/// each stage after the first.
std::vector<ExportedModule> cut_into_stages(const ExportedModule& whole, const std::vector<Tensor>& values,
                                            const std::vector<size_t>& cuts);

}  // namespace pullback::detail::exported
