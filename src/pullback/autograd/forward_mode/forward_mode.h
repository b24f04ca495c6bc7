// Forward-mode differentiation with dual tensors.
//
// A tangent is stored on its tensor. The autograd layer derives the tangents of a call's results right after the call,
// from the op's own rules, so forward mode builds no graph. `func::jvp` uses the same code, on a transform level of its
// own.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::autograd {

/// While it lives, this thread's ops carry tangents along with values. Levels do not nest; `func::jvp` does.
class DualLevel {
 public:
  DualLevel();
  DualLevel(const DualLevel&) = delete;
  DualLevel& operator=(const DualLevel&) = delete;
  ~DualLevel();
};

/// A tensor over the elements of `primal` that carries `tangent`, which has the same shape.
Tensor make_dual(const Tensor& primal, const Tensor& tangent);

struct Dual {
  Tensor primal;
  Tensor tangent;  ///< Undefined if there is none.
};

Dual unpack_dual(const Tensor& tensor);

}  // namespace pullback::autograd
