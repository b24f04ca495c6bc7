// Reverses or rotates the order of elements: `flip`, `roll` and `rot90`.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// Shifts elements forward, and around the end. Without axes, it shifts the flattened tensor.
Tensor roll(const Tensor& input, ShapeRef shifts, IntList axes = {});
Tensor flip(const Tensor& input, IntList axes);

Tensor flipud(const Tensor& input);
Tensor fliplr(const Tensor& input);
Tensor rot90(const Tensor& input, int64_t turns = 1, std::optional<IntList> plane = {});

}  // namespace pullback
