// Turns the `info` of a factorisation into an exception.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::detail {

/// What has computed an `info`. Exported programs store these numbers, so they must not change.
enum class Attempt : uint8_t { cholesky, cholesky_inverse, inv, solve, lu_factor, ldl_factor, eigh, eig, svd, lstsq };

/// Throws unless all of `info` is 0. It is an op, so it also works under `vmap`, `compile` and `export`.
void require_success(const Tensor& info, Attempt attempt);

}  // namespace pullback::detail
