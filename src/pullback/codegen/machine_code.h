// Machine code for programs, made once for each.
#pragma once

#include "pullback/codegen/llvm_text.h"

namespace pullback::codegen {

/// Compiles a program, unless this process or the disk cache has done so. The code lasts as long as the process.
Entry machine_code(const Program& program);

/// The `formulas` of an `Entry`.
const kernels::PointwiseLoop* formula_kernels();

}  // namespace pullback::codegen
