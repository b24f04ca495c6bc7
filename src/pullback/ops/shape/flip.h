// Reverses or rotates the order of elements: `flip`, `roll` and `rot90`.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// Shifts elements forward, and around the end. Without axes, it shifts the flattened tensor.
Tensor roll(const Tensor& input, ShapeRef shifts, IntList axes = {});
Tensor flip(const Tensor& input, IntList axes);

}  // namespace pullback
