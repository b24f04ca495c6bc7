// The exception of a factorisation that fails.
//
// `factor/` holds the factorisations of matrices and what is computed from them, in the namespace `linalg`. Every
// function takes matrices in the last two axes of a float32, float64, complex64 or complex128 tensor, and treats the
// other axes as a batch. Derivatives are written in the same functions, so they can be differentiated again. A function
// whose name ends in `_ex` reports a failure in `info`, which has one int32 for each matrix and is 0 on success.
#pragma once

#include "pullback/base/error.h"

namespace pullback {

/// A matrix is singular, not positive-definite or not finite, or an iteration has not converged.
struct LinAlgError : Error {
  using Error::Error;
};

}  // namespace pullback
