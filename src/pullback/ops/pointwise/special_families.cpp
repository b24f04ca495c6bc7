// The Bessel and Airy functions, the orthogonal polynomials and zeta. As in PyTorch, most have no derivative.
#include <cmath>

#include "pullback/kernels/special/special.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/each_element.h"
#include "pullback/ops/pointwise/rounding.h"
#include "pullback/ops/pointwise/special.h"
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
    each_element<kernels::zeta>("_special_zeta", "Operand input, Operand other")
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
  return without_derivative<function>(name, "Operand x, Operand n");
}

/// Moves the interval on which a family is orthogonal from [-1, 1] to [0, 1].
template <auto function>
double shifted_polynomial(double x, double n) {
  return function(2 * x - 1, n);
}

const Op special_family_ops[] = {
    without_derivative<kernels::airy_ai>("_special_airy_ai"),
    without_derivative<[](double x) { return j0(x); }>("_special_bessel_j0", kUnary),
    without_derivative<[](double x) { return j1(x); }>("_special_bessel_j1", kUnary),
    without_derivative<[](double x) { return y0(x); }>("_special_bessel_y0", kUnary),
    without_derivative<[](double x) { return y1(x); }>("_special_bessel_y1", kUnary),
    without_derivative<kernels::bessel_i0>("_special_modified_bessel_i0", kUnary),
    without_derivative<kernels::bessel_i1>("_special_modified_bessel_i1", kUnary),
    without_derivative<kernels::bessel_k0>("_special_modified_bessel_k0", kUnary),
    without_derivative<kernels::bessel_k1>("_special_modified_bessel_k1", kUnary),
    without_derivative<kernels::scaled_bessel_k0>("_special_scaled_modified_bessel_k0"),
    without_derivative<kernels::scaled_bessel_k1>("_special_scaled_modified_bessel_k1"),
    without_derivative<kernels::spherical_bessel_j0>("_special_spherical_bessel_j0"),
    polynomial<kernels::chebyshev_t>("_special_chebyshev_polynomial_t"),
    polynomial<kernels::chebyshev_u>("_special_chebyshev_polynomial_u"),
    polynomial<kernels::chebyshev_v>("_special_chebyshev_polynomial_v"),
    polynomial<kernels::chebyshev_w>("_special_chebyshev_polynomial_w"),
    polynomial<shifted_polynomial<kernels::chebyshev_t>>("_special_shifted_chebyshev_polynomial_t"),
    polynomial<shifted_polynomial<kernels::chebyshev_u>>("_special_shifted_chebyshev_polynomial_u"),
    polynomial<shifted_polynomial<kernels::chebyshev_v>>("_special_shifted_chebyshev_polynomial_v"),
    polynomial<shifted_polynomial<kernels::chebyshev_w>>("_special_shifted_chebyshev_polynomial_w"),
    polynomial<kernels::hermite_h>("_special_hermite_polynomial_h"),
    polynomial<kernels::hermite_he>("_special_hermite_polynomial_he"),
    polynomial<kernels::laguerre>("_special_laguerre_polynomial_l"),
    polynomial<kernels::legendre>("_special_legendre_polynomial_p"),
};

}  // namespace

Tensor i0e(const Tensor& input) { return i0e_op(input); }
Tensor i1e(const Tensor& input) { return i1e_op(input); }
Tensor zeta(const Operand& input, const Operand& other) { return zeta_op(input, other); }

}  // namespace pullback
