// A call that will raise must do so before the code after it runs. These tell capture ahead of the kernel.
#pragma once

#include "pullback/core/op/op.h"

namespace pullback::capture {

/// The test of the elements that the call's kernel could refuse. It has no function if there are none, or if a failure
/// cannot be foreseen, as a collective's cannot.
detail::ValueCheck value_check_of(const Call& call, const detail::TensorMetas& results);

/// Whether the call makes a few integers or bools from others. Such results often become indices, and are quicker to
/// compute at once than to split a graph for.
bool is_index_arithmetic(const Call& call, const detail::TensorMetas& results);

}  // namespace pullback::capture
