// The Bessel and Airy functions, the orthogonal polynomials and zeta. As in PyTorch, most have no derivative.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

namespace special {

/// The modified Bessel functions of the first kind, times exp(-|input|).
Tensor i0e(const Tensor& input);
Tensor i1e(const Tensor& input);
/// The sum of (other + k)^-input over k >= 0.
Tensor zeta(const Operand& input, const Operand& other);
Tensor airy_ai(const Tensor& input);
Tensor bessel_j0(const Tensor& input);
Tensor bessel_j1(const Tensor& input);
Tensor bessel_y0(const Tensor& input);
Tensor bessel_y1(const Tensor& input);
Tensor modified_bessel_i0(const Tensor& input);
Tensor modified_bessel_i1(const Tensor& input);
Tensor modified_bessel_k0(const Tensor& input);
Tensor modified_bessel_k1(const Tensor& input);
Tensor scaled_modified_bessel_k0(const Tensor& input);
Tensor scaled_modified_bessel_k1(const Tensor& input);
Tensor spherical_bessel_j0(const Tensor& input);
/// The polynomials of degree `n`.
Tensor chebyshev_polynomial_t(const Operand& x, const Operand& n);
Tensor chebyshev_polynomial_u(const Operand& x, const Operand& n);
Tensor chebyshev_polynomial_v(const Operand& x, const Operand& n);
Tensor chebyshev_polynomial_w(const Operand& x, const Operand& n);
Tensor shifted_chebyshev_polynomial_t(const Operand& x, const Operand& n);
Tensor shifted_chebyshev_polynomial_u(const Operand& x, const Operand& n);
Tensor shifted_chebyshev_polynomial_v(const Operand& x, const Operand& n);
Tensor shifted_chebyshev_polynomial_w(const Operand& x, const Operand& n);
Tensor hermite_polynomial_h(const Operand& x, const Operand& n);
Tensor hermite_polynomial_he(const Operand& x, const Operand& n);
Tensor laguerre_polynomial_l(const Operand& x, const Operand& n);
Tensor legendre_polynomial_p(const Operand& x, const Operand& n);

}  // namespace special

}  // namespace pullback
