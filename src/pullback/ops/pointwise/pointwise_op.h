// Turns a formula of `scalar` into an op, with broadcasting and type promotion.
#pragma once

#include <string_view>

#include "pullback/core/op/op_builder.h"
#include "pullback/core/tensor.h"
#include "pullback/kernels/pointwise/pointwise.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {

/// PyTorch's rule: the widest dtype among tensors with axes wins, unless a zero-dimensional tensor, or after those a
/// number, is of a higher kind.
DType result_type(Args operands);

namespace detail {

/// How a pointwise op's result dtype follows from the `result_type` of its operands.
enum class Promotion : uint8_t {
  common,     ///< The same dtype.
  counting,   ///< The same, except that bool becomes int64.
  numeric,    ///< The same, and bool operands are refused.
  integral,   ///< The same, and floats are refused.
  real,       ///< The same, which must be floating.
  floating,   ///< Integers become the default floating dtype.
  predicate,  ///< Always bool.
  modulus,    ///< The real dtype of a complex one.
};

/// A coefficient such as `alpha` takes no part in promotion, so a fraction cannot scale integers.
void check_coefficient(DType coefficient, DType scaled, std::string_view op);

/// The common dtype in which the operands are combined. Plain numbers among themselves keep their full precision.
DType operand_dtype(const Call& call, Promotion promotion);

TensorMetas pointwise_shape(const Call& call, Promotion promotion);
void run_pointwise(const Call& call, const Tensor& out, Promotion promotion, const kernels::PointwiseKernel& kernel);

/// Starts the definition of the op for a formula. It may declare `takes_complex` if scalar/complex.h extends the
/// formula. Every parameter must be a `Tensor` or an `Operand`, and a last, keyword-only one is a coefficient. Each
/// pullback is also the tangent rule.
template <class Formula, Promotion promotion = Formula::kIntegers ? Promotion::common : Promotion::floating>
OpBuilder pointwise(std::string_view name, std::string_view signature) {
  return OpBuilder({
      .name = name,
      .signature = signature,
      .shape_rule = [](const Call& call) { return pointwise_shape(call, promotion); },
      .kernel = [](const Call& call,
                   TensorList out) { run_pointwise(call, out[0], promotion, kernels::pointwise_kernel<Formula>()); },
      .forward = Forward::diagonal,
      .batching = Batching::broadcast,
      .is_pointwise = true,
      .form = {.kind = KernelForm::formula,
               .variant = scalar::index_of<Formula>,
               .divides = Formula::kIntegers && Formula::kCost != scalar::Cost::cheap,
               .compares = promotion == Promotion::predicate,
               .operand_dtype = [](const Call& call) { return operand_dtype(call, promotion); }},
      .has_in_place_form = true,
  });
}

inline constexpr std::string_view kUnary = "Tensor input";
inline constexpr std::string_view kBinary = "Operand input, Operand other";
// Signatures in which Python must pass a tensor for one operand. The op's C++ function may still pass a number there,
// as may a handler that forwards a call.
inline constexpr std::string_view kTensorFirst = "Tensor input, Operand other";
inline constexpr std::string_view kTensorSecond = "Operand input, Tensor other";
inline constexpr std::string_view kTwoTensors = "Tensor input, Tensor other";
// Many activations have a fused backward op, which takes the gradient and either the result or the input. That op is
// linear in the gradient, so it is its own pullback. These are its signatures.
inline constexpr std::string_view kFromResult = "Tensor grad, Tensor result";
inline constexpr std::string_view kFromInput = "Tensor grad, Tensor input";

/// The pullbacks of the identity, and of a function that is constant between its steps.
Tensor pass_gradient(const Derivation& c);
Tensor zero_gradient(const Derivation& c);

/// Converts both to their common floating or complex dtype. Numbers become ordinary tensors.
TensorPair promote_to_floating(const Tensor& a, const Tensor& b);

}  // namespace detail
}  // namespace pullback
