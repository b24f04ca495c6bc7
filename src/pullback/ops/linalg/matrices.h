// `kron`, `cross`, `vecdot`, `trace`, `block_diag`, `diagflat` and `matrix_power`.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor trace(const Tensor& input);
Tensor diagflat(const Tensor& input, int64_t offset = 0);
Tensor block_diag(TensorList blocks);
Tensor kron(const Tensor& a, const Tensor& b);
Tensor matrix_power(const Tensor& input, int64_t exponent);
/// Without an axis, it takes the first of size 3.
Tensor cross(const Tensor& a, const Tensor& b, std::optional<int64_t> named = {});

namespace linalg {

Tensor vecdot(const Tensor& x, const Tensor& y, int64_t axis = -1);

}  // namespace linalg

}  // namespace pullback
