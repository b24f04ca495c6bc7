// Whole Jacobians and Hessians, from one batched pass.
#pragma once

#include "pullback/transforms/derivatives.h"

namespace pullback::func {

// Each gives a block for every pair of an output and a primal, by output first. A block has the output's axes, then the
// primal's.

/// By reverse mode, for few outputs. With a `chunk_size`, it computes that many rows at a time.
Derivatives jacrev(Differentiated function, TensorList primals, std::optional<int64_t> chunk_size = {});
/// By forward mode, for few inputs.
Derivatives jacfwd(Differentiated function, TensorList primals, Randomness randomness = Randomness::error);
/// The Jacobian of the Jacobian, forward over reverse.
Tensors hessian(Differentiated function, TensorList primals);

}  // namespace pullback::func
