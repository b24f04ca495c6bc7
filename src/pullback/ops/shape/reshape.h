// Views that keep every element and arrange them anew: `view`, `reshape`, `permute`, `squeeze`, `expand` and their kin.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// One size may be -1. Throws if the strides do not allow it; `reshape` copies instead.
Tensor view(const Tensor& input, ShapeRef shape);
Tensor reshape(const Tensor& input, ShapeRef shape);
Tensor flatten(const Tensor& input, int64_t first = 0, int64_t last = -1);
Tensor unflatten(const Tensor& input, int64_t axis, ShapeRef sizes);
Tensor unsqueeze(const Tensor& input, int64_t axis);
/// Drops those of `axes` that have size 1, or all such axes if none are given.
Tensor squeeze(const Tensor& input);
Tensor squeeze(const Tensor& input, IntList axes);

Tensor permute(const Tensor& input, IntList axes);
Tensor transpose(const Tensor& input, int64_t a, int64_t b);
Tensor movedim(const Tensor& input, IntList sources, IntList destinations);
/// Swaps the last two axes.
Tensor matrix_transpose(const Tensor& input);

/// Repeats axes of size 1, and adds leading ones, without copying. A size of -1 keeps the input's.
Tensor expand(const Tensor& input, ShapeRef shape);

/// A new handle to the same elements, which gradients pass through.
Tensor alias(const Tensor& input);

Tensor ravel(const Tensor& input);
Tensor view_as(const Tensor& input, const Tensor& other);
Tensor reshape_as(const Tensor& input, const Tensor& other);
Tensor expand_as(const Tensor& input, const Tensor& other);

}  // namespace pullback
