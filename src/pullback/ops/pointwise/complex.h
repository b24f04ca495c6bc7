// Pointwise ops that are particular to complex numbers.
#pragma once

#include "pullback/base/function_ref.h"
#include "pullback/core/tensor.h"

namespace pullback {

/// A copy with the imaginary parts negated. A tensor that is not complex is its own conjugate.
Tensor conj(const Tensor& input);
/// The conjugate, with the last two axes swapped.
Tensor adjoint(const Tensor& input);
/// Complex numbers from their parts, which are both float32 or both float64.
Tensor complex(const Tensor& real, const Tensor& imag);
/// The same from moduli and angles.
Tensor polar(const Tensor& modulus, const Tensor& angle);
/// The angle to the positive real axis, from -pi to pi.
Tensor angle(const Tensor& input);
/// The number of modulus 1 in the same direction, or 0. For real tensors that is `sign`.
Tensor sgn(const Tensor& input);

Tensor isreal(const Tensor& input);

namespace detail {

/// `abs` of a complex tensor.
Tensor modulus(const Tensor& input);

/// Extends a function that is linear in each of two real tensors to two complex ones.
Tensor bilinear_by_parts(const Tensor& a, const Tensor& b, FunctionRef<Tensor(const Tensor&, const Tensor&)> function);

}  // namespace detail
}  // namespace pullback
