// Checks of derivatives against finite differences. Python's `gradcheck` runs them too.
//
// A complex tensor counts as its real and imaginary parts. PyTorch's convention makes the parts of a complex gradient
// the gradients of those parts, so the same checks serve.
#pragma once

#include "pullback/transforms/derivatives.h"

namespace pullback::autograd {

/// A derivative disagrees with finite differences.
struct GradcheckError : Error {
  using Error::Error;
};

/// Moving an input has changed the shape or the dtype of an output, so there are no finite differences.
struct UnstableOutputError : Error {
  using Error::Error;
};

/// The default tolerances assume float64 or complex128 inputs.
struct GradcheckOptions {
  double eps = 1e-6;
  double atol = 1e-5;
  double rtol = 1e-3;
  double repeat_tolerance = 0;  ///< How far two runs of one backward pass may differ.
  bool fast = false;            ///< Whether to check one random projection of each Jacobian, and not all of it.
  bool reverse = true;
  bool batched_reverse = false;
  bool undefined_gradients = true;  ///< Whether the backward pass must take an undefined gradient for zero.
  bool forward = false;
  bool batched_forward = false;
};

/// Throws `GradcheckError` unless the derivatives of `function` agree with central differences, for those of the
/// `inputs` that require a gradient. Those are moved in place and restored, so the function may also reach them in
/// other ways than as its arguments. Returns true, for use in an assertion.
bool gradcheck(func::Differentiated function, TensorList inputs, const GradcheckOptions& options = {});

}  // namespace pullback::autograd
