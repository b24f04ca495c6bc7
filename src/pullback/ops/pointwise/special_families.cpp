#include "pullback/ops/pointwise/special_families.h"

#include <cmath>

#include "pullback/kernels/special/special.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/each_element.h"
#include "pullback/ops/pointwise/rounding.h"
#include "pullback/ops/pointwise/where.h"

namespace pullback {
namespace {

using namespace detail;

extern const Op i1e_op;

const Op i0e_op = each_element<kernels::scaled_bessel_i0>("_special_i0e").pullback(0, reads(0, result()), [](auto& c) {
  return c.grad() * (i1e_op(c.input(0)) - sign(c.input(0)) * c.result());
});

const Op i1e_op = each_element<kernels::scaled_bessel_i1>("_special_i1e").pullback(0, reads(0, result()), [](auto& c) {
  const Tensor &x = c.input(0), zero = eq(x, 0);
  return c.grad() * where(zero, 0.5, i0e_op(x) - c.result() * (sign(x) + 1 / where(zero, 1, x)));
});

const Op zeta_op =
    each_element<kernels::zeta>("_special_zeta", kTensorFirst)
        .pullback(0, reads(),
                  [](const Derivation&) -> Tensor {
                    fail<NotImplementedError>("zeta has no derivative in its first argument");
                  })
        .pullback(
            1, reads(0, 1), [](auto& c) { return c.grad() * -(c.input(0) * zeta_op(c.input(0) + 1, c.input(1))); });

template <auto function>
OpBuilder without_derivative(std::string_view name, std::string_view signature = "Tensor x") {
  return each_element<function>(name, signature).differentiable_results(0);
}

template <auto function>
OpBuilder polynomial(std::string_view name) {
  return without_derivative<function>(name, "Tensor x, Operand n");
}

/// Moves the interval on which a family is orthogonal from [-1, 1] to [0, 1].
template <auto function>
double shifted_polynomial(double x, double n) {
  return function(2 * x - 1, n);
}

const Op airy_ai_op = without_derivative<kernels::airy_ai>("_special_airy_ai");
const Op bessel_j0_op = without_derivative<[](double x) { return ::j0(x); }>("_special_bessel_j0", kUnary);
const Op bessel_j1_op = without_derivative<[](double x) { return ::j1(x); }>("_special_bessel_j1", kUnary);
const Op bessel_y0_op = without_derivative<[](double x) { return ::y0(x); }>("_special_bessel_y0", kUnary);
const Op bessel_y1_op = without_derivative<[](double x) { return ::y1(x); }>("_special_bessel_y1", kUnary);
const Op modified_bessel_i0_op = without_derivative<kernels::bessel_i0>("_special_modified_bessel_i0", kUnary);
const Op modified_bessel_i1_op = without_derivative<kernels::bessel_i1>("_special_modified_bessel_i1", kUnary);
const Op modified_bessel_k0_op = without_derivative<kernels::bessel_k0>("_special_modified_bessel_k0", kUnary);
const Op modified_bessel_k1_op = without_derivative<kernels::bessel_k1>("_special_modified_bessel_k1", kUnary);
const Op scaled_modified_bessel_k0_op =
    without_derivative<kernels::scaled_bessel_k0>("_special_scaled_modified_bessel_k0");
const Op scaled_modified_bessel_k1_op =
    without_derivative<kernels::scaled_bessel_k1>("_special_scaled_modified_bessel_k1");
const Op spherical_bessel_j0_op = without_derivative<kernels::spherical_bessel_j0>("_special_spherical_bessel_j0");
const Op chebyshev_polynomial_t_op = polynomial<kernels::chebyshev_t>("_special_chebyshev_polynomial_t");
const Op chebyshev_polynomial_u_op = polynomial<kernels::chebyshev_u>("_special_chebyshev_polynomial_u");
const Op chebyshev_polynomial_v_op = polynomial<kernels::chebyshev_v>("_special_chebyshev_polynomial_v");
const Op chebyshev_polynomial_w_op = polynomial<kernels::chebyshev_w>("_special_chebyshev_polynomial_w");
const Op shifted_chebyshev_polynomial_t_op =
    polynomial<shifted_polynomial<kernels::chebyshev_t>>("_special_shifted_chebyshev_polynomial_t");
const Op shifted_chebyshev_polynomial_u_op =
    polynomial<shifted_polynomial<kernels::chebyshev_u>>("_special_shifted_chebyshev_polynomial_u");
const Op shifted_chebyshev_polynomial_v_op =
    polynomial<shifted_polynomial<kernels::chebyshev_v>>("_special_shifted_chebyshev_polynomial_v");
const Op shifted_chebyshev_polynomial_w_op =
    polynomial<shifted_polynomial<kernels::chebyshev_w>>("_special_shifted_chebyshev_polynomial_w");
const Op hermite_polynomial_h_op = polynomial<kernels::hermite_h>("_special_hermite_polynomial_h");
const Op hermite_polynomial_he_op = polynomial<kernels::hermite_he>("_special_hermite_polynomial_he");
const Op laguerre_polynomial_l_op = polynomial<kernels::laguerre>("_special_laguerre_polynomial_l");
const Op legendre_polynomial_p_op = polynomial<kernels::legendre>("_special_legendre_polynomial_p");

constexpr std::string_view kDegreesOfNumber = "Operand x, Tensor n";

const Op special_family_composites[] = {
    composite<special::zeta>("_special_zeta", kTensorSecond),
    composite<special::chebyshev_polynomial_t>("_special_chebyshev_polynomial_t", kDegreesOfNumber),
    composite<special::chebyshev_polynomial_u>("_special_chebyshev_polynomial_u", kDegreesOfNumber),
    composite<special::chebyshev_polynomial_v>("_special_chebyshev_polynomial_v", kDegreesOfNumber),
    composite<special::chebyshev_polynomial_w>("_special_chebyshev_polynomial_w", kDegreesOfNumber),
    composite<special::shifted_chebyshev_polynomial_t>("_special_shifted_chebyshev_polynomial_t", kDegreesOfNumber),
    composite<special::shifted_chebyshev_polynomial_u>("_special_shifted_chebyshev_polynomial_u", kDegreesOfNumber),
    composite<special::shifted_chebyshev_polynomial_v>("_special_shifted_chebyshev_polynomial_v", kDegreesOfNumber),
    composite<special::shifted_chebyshev_polynomial_w>("_special_shifted_chebyshev_polynomial_w", kDegreesOfNumber),
    composite<special::hermite_polynomial_h>("_special_hermite_polynomial_h", kDegreesOfNumber),
    composite<special::hermite_polynomial_he>("_special_hermite_polynomial_he", kDegreesOfNumber),
    composite<special::laguerre_polynomial_l>("_special_laguerre_polynomial_l", kDegreesOfNumber),
    composite<special::legendre_polynomial_p>("_special_legendre_polynomial_p", kDegreesOfNumber),
};

}  // namespace

Tensor special::i0e(const Tensor& input) { return i0e_op(input); }

Tensor special::i1e(const Tensor& input) { return i1e_op(input); }

Tensor special::zeta(const Operand& input, const Operand& other) { return zeta_op(input, other); }

Tensor special::airy_ai(const Tensor& input) { return airy_ai_op(input); }

Tensor special::bessel_j0(const Tensor& input) { return bessel_j0_op(input); }

Tensor special::bessel_j1(const Tensor& input) { return bessel_j1_op(input); }

Tensor special::bessel_y0(const Tensor& input) { return bessel_y0_op(input); }

Tensor special::bessel_y1(const Tensor& input) { return bessel_y1_op(input); }

Tensor special::modified_bessel_i0(const Tensor& input) { return modified_bessel_i0_op(input); }

Tensor special::modified_bessel_i1(const Tensor& input) { return modified_bessel_i1_op(input); }

Tensor special::modified_bessel_k0(const Tensor& input) { return modified_bessel_k0_op(input); }

Tensor special::modified_bessel_k1(const Tensor& input) { return modified_bessel_k1_op(input); }

Tensor special::scaled_modified_bessel_k0(const Tensor& input) { return scaled_modified_bessel_k0_op(input); }

Tensor special::scaled_modified_bessel_k1(const Tensor& input) { return scaled_modified_bessel_k1_op(input); }

Tensor special::spherical_bessel_j0(const Tensor& input) { return spherical_bessel_j0_op(input); }

Tensor special::chebyshev_polynomial_t(const Operand& x, const Operand& n) { return chebyshev_polynomial_t_op(x, n); }

Tensor special::chebyshev_polynomial_u(const Operand& x, const Operand& n) { return chebyshev_polynomial_u_op(x, n); }

Tensor special::chebyshev_polynomial_v(const Operand& x, const Operand& n) { return chebyshev_polynomial_v_op(x, n); }

Tensor special::chebyshev_polynomial_w(const Operand& x, const Operand& n) { return chebyshev_polynomial_w_op(x, n); }

Tensor special::shifted_chebyshev_polynomial_t(const Operand& x, const Operand& n) {
  return shifted_chebyshev_polynomial_t_op(x, n);
}

Tensor special::shifted_chebyshev_polynomial_u(const Operand& x, const Operand& n) {
  return shifted_chebyshev_polynomial_u_op(x, n);
}

Tensor special::shifted_chebyshev_polynomial_v(const Operand& x, const Operand& n) {
  return shifted_chebyshev_polynomial_v_op(x, n);
}

Tensor special::shifted_chebyshev_polynomial_w(const Operand& x, const Operand& n) {
  return shifted_chebyshev_polynomial_w_op(x, n);
}

Tensor special::hermite_polynomial_h(const Operand& x, const Operand& n) { return hermite_polynomial_h_op(x, n); }

Tensor special::hermite_polynomial_he(const Operand& x, const Operand& n) { return hermite_polynomial_he_op(x, n); }

Tensor special::laguerre_polynomial_l(const Operand& x, const Operand& n) { return laguerre_polynomial_l_op(x, n); }

Tensor special::legendre_polynomial_p(const Operand& x, const Operand& n) { return legendre_polynomial_p_op(x, n); }

}  // namespace pullback
