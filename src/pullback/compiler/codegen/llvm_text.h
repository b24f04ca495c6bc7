// The loop IR as LLVM assembly.
#pragma once

#include "pullback/compiler/codegen/loop_body.h"
#include "pullback/kernels/pointwise/kernel.h"

namespace pullback::codegen {

/// A compiled loop body, which runs over `rows` > 0 rows of `columns` points. Array i starts at `arrays[i]`. Its row
/// stride and column stride, in bytes, are `steps[2 * i]` and `steps[2 * i + 1]`. After all of those come, for each
/// table, the size and the stride in bytes of the axis that is indexed. The indices must be within bounds. The kernel
/// of formula f is `formulas[2 * f]` for float32 and `formulas[2 * f + 1]` for float64.
using Entry = void (*)(std::byte* const* arrays, const int64_t* steps, const kernels::PointwiseLoop* formulas,
                       int64_t rows, int64_t columns);

/// The widest vector that generated code uses, in elements. Wider ones would spill registers.
inline constexpr int64_t kWidestVector = 16;
/// The narrowest, apart from single elements.
inline constexpr int64_t kNarrowestVector = 8;

/// A module with one function, an `Entry` called `name`. It is already vectorised, and needs no optimiser.
std::string llvm_text(const LoopBody& loop_body, std::string_view name);

}  // namespace pullback::codegen
