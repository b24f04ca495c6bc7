// The arithmetic of reductions. It runs on the calling thread alone, which may be a communication thread.
#pragma once

#include "pullback/distributed/collectives/collectives.h"

namespace pullback::distributed::detail {

/// Combines two or more arrays of `count` elements in their order. One of them may be `out`. Halves are combined in
/// float32 and rounded once. A complex number counts as two elements of its real dtype.
void combine_terms(std::byte* out, ListRef<std::byte*> terms, DType dtype, int64_t count, ReduceOp op);

/// Turns sums of `terms` terms into averages.
void divide_sums(std::byte* sums, DType dtype, int64_t count, int terms);

}  // namespace pullback::distributed::detail
