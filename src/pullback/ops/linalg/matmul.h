// Matrix products.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// Leading axes broadcast, and a vector counts as one row on the left or one column on the right.
Tensor matmul(const Tensor& input, const Tensor& other);
Tensor mm(const Tensor& input, const Tensor& other);
Tensor bmm(const Tensor& input, const Tensor& other);
Tensor dot(const Tensor& input, const Tensor& other);
Tensor outer(const Tensor& input, const Tensor& other);

/// input weightᵀ + bias, for a weight of shape [out, in].
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});
/// input weight + bias, for a weight of shape [in, out].
Tensor affine(const Tensor& input, const Tensor& weight, const Tensor& bias = {});
/// beta * input + alpha * a b.
Tensor addmm(const Tensor& input, const Tensor& a, const Tensor& b, Scalar beta = 1, Scalar alpha = 1);

Tensor mv(const Tensor& matrix, const Tensor& vector);
/// `dot`, with `a` conjugated.
Tensor vdot(const Tensor& a, const Tensor& b);
/// These four are `addmm` with another product: `mv`, `outer`, `bmm`, and `bmm` summed over the batch.
Tensor addmv(const Tensor& input, const Tensor& a, const Tensor& b, Scalar beta = 1, Scalar alpha = 1);
Tensor addr(const Tensor& input, const Tensor& a, const Tensor& b, Scalar beta = 1, Scalar alpha = 1);
Tensor baddbmm(const Tensor& input, const Tensor& a, const Tensor& b, Scalar beta = 1, Scalar alpha = 1);
Tensor addbmm(const Tensor& input, const Tensor& a, const Tensor& b, Scalar beta = 1, Scalar alpha = 1);

namespace linalg {

/// Multiplies the cheapest pair of neighbours first.
Tensor multi_dot(TensorList tensors);

}  // namespace linalg

}  // namespace pullback
