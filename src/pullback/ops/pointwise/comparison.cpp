#include "pullback/ops/pointwise/comparison.h"

#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/pointwise_op.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/view_as_real.h"

namespace pullback {
namespace {

using namespace detail;

template <class Formula>
OpBuilder predicate(std::string_view name, std::string_view signature = kTensorFirst) {
  return pointwise<Formula, Promotion::predicate>(name, signature);
}

const Op eq_op = predicate<scalar::Equal>("eq").takes_complex();
const Op ne_op = predicate<scalar::NotEqual>("ne").takes_complex();
const Op lt_op = predicate<scalar::Less>("lt");
const Op le_op = predicate<scalar::LessEqual>("le");
const Op gt_op = predicate<scalar::Greater>("gt");
const Op ge_op = predicate<scalar::GreaterEqual>("ge");
const Op logical_and_op = predicate<scalar::LogicalAnd>("logical_and", kTwoTensors).takes_complex();
const Op logical_or_op = predicate<scalar::LogicalOr>("logical_or", kTwoTensors).takes_complex();
const Op logical_xor_op = predicate<scalar::LogicalXor>("logical_xor", kTwoTensors).takes_complex();
const Op logical_not_op = predicate<scalar::LogicalNot>("logical_not", kUnary).takes_complex();

const Op comparison_composites[] = {
    composite<isnan>("isnan", kUnary),
    composite<isinf>("isinf", kUnary),
    composite<isfinite>("isfinite", kUnary),
    composite<isclose>(
        "isclose", "Tensor input, Tensor other, float rtol=1e-05, float atol=1e-08, bool equal_nan=False"),
};

}  // namespace

Tensor eq(const Operand& input, const Operand& other) { return eq_op(input, other); }
Tensor ne(const Operand& input, const Operand& other) { return ne_op(input, other); }
Tensor lt(const Operand& input, const Operand& other) { return lt_op(input, other); }
Tensor le(const Operand& input, const Operand& other) { return le_op(input, other); }
Tensor gt(const Operand& input, const Operand& other) { return gt_op(input, other); }
Tensor ge(const Operand& input, const Operand& other) { return ge_op(input, other); }
Tensor logical_and(const Operand& input, const Operand& other) { return logical_and_op(input, other); }
Tensor logical_or(const Operand& input, const Operand& other) { return logical_or_op(input, other); }
Tensor logical_xor(const Operand& input, const Operand& other) { return logical_xor_op(input, other); }
Tensor logical_not(const Tensor& input) { return logical_not_op(input); }

Tensor isnan(const Tensor& input) { return ne(input, input); }

Tensor isinf(const Tensor& input) {
  if (input.is_complex()) return logical_or(isinf(real(input)), isinf(imag(input)));
  return eq(abs(input.detach()), kInf);
}

Tensor isfinite(const Tensor& input) {
  if (input.is_complex()) return logical_and(isfinite(real(input)), isfinite(imag(input)));
  return lt(abs(input.detach()), kInf);
}

Tensor isclose(const Tensor& input, const Tensor& other, double rtol, double atol, bool equal_nan) {
  check(input.dtype() == other.dtype(), "isclose: {} did not match {}", input.dtype(), other.dtype());
  check(rtol >= 0 && atol >= 0, "isclose: rtol and atol must not be negative, got {} and {}", rtol, atol);
  const DType dtype = input.is_inexact() ? compute_dtype(input.dtype()) : DType::float64;
  const Tensor reference = other.detach().to(dtype);
  const Tensor error = abs(input.detach().to(dtype) - reference);
  const Tensor close =
      logical_or(eq(input, other), logical_and(isfinite(error), le(error, atol + rtol * abs(reference))));
  return equal_nan ? logical_or(close, logical_and(isnan(input), isnan(other))) : close;
}

bool allclose(const Tensor& input, const Tensor& other, double rtol, double atol, bool equal_nan) {
  return all(isclose(input, other, rtol, atol, equal_nan)).item<bool>();
}

bool equal(const Tensor& input, const Tensor& other) {
  return input.shape() == other.shape() && all(eq(input, other)).item<bool>();
}

}  // namespace pullback
