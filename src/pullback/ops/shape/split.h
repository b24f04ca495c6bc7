// NumPy's ways to cut a tensor: `tensor_split`, `vsplit`, `hsplit` and `dsplit`.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// `count` views whose lengths differ by at most 1, the longer first.
Tensors tensor_split(const Tensor& input, int64_t count, int64_t axis = 0);

/// These cut into `count` equal parts, or at `cuts`.
Tensors vsplit(const Tensor& input, int64_t count);
Tensors vsplit(const Tensor& input, ShapeRef cuts);
Tensors hsplit(const Tensor& input, int64_t count);
Tensors hsplit(const Tensor& input, ShapeRef cuts);
Tensors dsplit(const Tensor& input, int64_t count);
Tensors dsplit(const Tensor& input, ShapeRef cuts);

}  // namespace pullback
