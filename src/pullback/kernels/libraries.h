// What the kernels run on.
#pragma once

#include <string>

namespace pullback::kernels {

/// The best one that both this processor and this build have.
std::string instruction_set();
/// Whether the processor multiplies bfloat16 itself.
bool has_bfloat16_products();

std::string onednn_version();
std::string highway_version();

}  // namespace pullback::kernels
