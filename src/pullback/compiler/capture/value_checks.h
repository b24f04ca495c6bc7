// An op that throws on bad values, such as an index out of range, must throw before the code after it runs. These
// functions let capture find that out without running the kernel.
#pragma once

#include "pullback/core/op/op.h"

namespace pullback::capture {

/// Returns the test for the elements that the call's kernel could reject. Its `passes` is null if the kernel rejects
/// none, or if a failure cannot be predicted, as with a collective.
detail::ValueCheck value_check_of(const Call& call, const detail::TensorMetas& results);

/// Whether the call computes a small integer or bool tensor from others of that kind. Such results often become
/// indices, and computing them at once is cheaper than breaking the graph later to check them.
bool is_index_arithmetic(const Call& call, const detail::TensorMetas& results);

}  // namespace pullback::capture
