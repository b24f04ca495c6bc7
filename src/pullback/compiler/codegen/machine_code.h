// Machine code for loop bodies, made once for each.
#pragma once

#include "pullback/compiler/codegen/llvm_text.h"

namespace pullback::codegen {

/// Compiles a loop body, unless this process or the disk cache has done so. The code lasts as long as the process.
Entry machine_code(const LoopBody& loop_body);

/// The `formulas` of an `Entry`.
const kernels::PointwiseLoop* formula_kernels();

}  // namespace pullback::codegen
