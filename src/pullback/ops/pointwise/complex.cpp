#include "pullback/ops/pointwise/complex.h"

#include <numbers>

#include "pullback/core/op/kernel_support.h"
#include "pullback/kernels/pointwise/complex.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/each_element.h"
#include "pullback/ops/pointwise/surrogate_gradient.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/shape/view_as_real.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

void write_conjugates(const Call& call, TensorList out) {
  run_pointwise(call, out[0], Promotion::common, kernels::conjugate_kernel());
}

void write_moduli(const Call& call, TensorList out) {
  run_pointwise(call, out[0], Promotion::modulus, kernels::complex_kernel(scalar::index_of<scalar::Abs>));
}

const Op conj_op =
    mapping<Promotion::common>("_conj", kUnary, write_conjugates)
        .non_holomorphic()
        .linear_in(0)
        .pullback(0, reads(), [](auto& c) { return conj(c.grad()); });

Tensor direction(const Tensor& input, const Tensor& length) {
  const Tensor zero = eq(length, 0);
  return where(zero, 0, input / where(zero, 1, length));
}

const Op modulus_op =
    mapping<Promotion::modulus>("_modulus", kUnary, write_moduli)
        .non_holomorphic()
        .pullback(0, reads(0), [](auto& c) { return c.grad() * sgn(c.input(0)); })
        .tangent([](auto& c) { return real(conj(direction(c.input(0), c.result())) * c.grad()); });

void check_parts(std::string_view op, const Tensor& a, const Tensor& b) {
  check(a.dtype() == b.dtype() && is_float_or_double(a.dtype()),
        "{}: expected two float32 or two float64 tensors, got {} and {}", op, a.dtype(), b.dtype());
}

const Op complex_composites[] = {
    composite<conj>("conj", kUnary),
    composite<conj>("conj_physical", kUnary).in_place(),
    composite<adjoint>("adjoint", kUnary),
    composite<complex>("complex", "Tensor real, Tensor imag"),
    composite<polar>("polar", "Tensor abs, Tensor angle"),
    composite<angle>("angle", kUnary),
    composite<sgn>("sgn", kUnary).in_place(),
    composite<isreal>("isreal", kUnary),
};

}  // namespace

Tensor conj(const Tensor& input) { return input.is_complex() ? conj_op(input) : input; }
Tensor adjoint(const Tensor& input) { return conj(input.dim() == 0 ? input : matrix_transpose(input)); }
Tensor sgn(const Tensor& input) { return input.is_complex() ? direction(input, modulus(input)) : sign(input); }
Tensor detail::modulus(const Tensor& input) { return modulus_op(input); }

Tensor complex(const Tensor& real, const Tensor& imag) {
  check_parts("complex", real, imag);
  Shape shape = real.shape().copy();
  broadcast_into(shape, imag.shape(), "complex");
  return as_complex(stack({real.expand(shape), imag.expand(shape)}, -1));
}

Tensor polar(const Tensor& modulus, const Tensor& angle) {
  check_parts("polar", modulus, angle);
  return complex(modulus * cos(angle), modulus * sin(angle));
}

Tensor angle(const Tensor& input) {
  if (input.is_complex()) return atan2(imag(input), real(input));
  const Tensor x = as_floating(input).detach();
  return with_zero_gradient(where(isnan(x), x, lt(x, 0).to(x.dtype()) * std::numbers::pi), input);
}

Tensor detail::bilinear_by_parts(const Tensor& a, const Tensor& b,
                                 FunctionRef<Tensor(const Tensor&, const Tensor&)> function) {
  const Tensor a_real = real(a).contiguous(), a_imag = imag(a).contiguous();
  const Tensor b_real = real(b).contiguous(), b_imag = imag(b).contiguous();
  return complex(
      function(a_real, b_real) - function(a_imag, b_imag), function(a_real, b_imag) + function(a_imag, b_real));
}

Tensor isreal(const Tensor& input) {
  return input.is_complex() ? eq(imag(input), 0) : ones_like(input, {DType::boolean});
}

}  // namespace pullback
