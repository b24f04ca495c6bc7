#include "pullback/ops/pointwise/bitwise.h"

#include <numeric>

#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/each_element.h"
#include "pullback/ops/pointwise/pointwise_op.h"
#include "pullback/ops/pointwise/rounding.h"

namespace pullback {
namespace {

using namespace detail;

const Op bitwise_and_op = pointwise<scalar::BitwiseAnd, Promotion::integral>("bitwise_and", kTensorFirst);
const Op bitwise_or_op = pointwise<scalar::BitwiseOr, Promotion::integral>("bitwise_or", kTensorFirst);
const Op bitwise_xor_op = pointwise<scalar::BitwiseXor, Promotion::integral>("bitwise_xor", kTensorFirst);
const Op bitwise_not_op = pointwise<scalar::BitwiseNot, Promotion::integral>("_bitwise_not", kUnary);

constexpr bool shifts_all_out(uint64_t count) { return count > 63; }
constexpr auto shifted_left = []<class T>(T x, T count) -> T { return shifts_all_out(count) ? 0 : x << count; };
constexpr auto shifted_right = []<class T>(T x, T count) -> T {
  return shifts_all_out(count) ? x >> 63 >> 1 : x >> count;
};

constexpr auto common_divisor = []<class T>(T a, T b) {
  const auto magnitude = [](T x) { return std::cmp_less(x, 0) ? -static_cast<uint64_t>(x) : static_cast<uint64_t>(x); };
  return static_cast<T>(std::gcd(magnitude(a), magnitude(b)));
};

const Op left_shift_op = each_integer<shifted_left>("bitwise_left_shift", kTensorFirst);
const Op right_shift_op = each_integer<shifted_right>("bitwise_right_shift", kTensorFirst);
const Op gcd_op = each_integer<common_divisor>("gcd", kTwoTensors);

const Op bitwise_composites[] = {
    composite<bitwise_and>("bitwise_and", kTensorSecond),
    composite<bitwise_or>("bitwise_or", kTensorSecond),
    composite<bitwise_xor>("bitwise_xor", kTensorSecond),
    composite<bitwise_not>("bitwise_not", kUnary).in_place(),
    composite<bitwise_left_shift>("bitwise_left_shift", kTensorSecond),
    composite<bitwise_right_shift>("bitwise_right_shift", kTensorSecond),
    composite<lcm>("lcm", kTwoTensors).in_place(),
};

}  // namespace

Tensor bitwise_and(const Operand& input, const Operand& other) { return bitwise_and_op(input, other); }
Tensor bitwise_or(const Operand& input, const Operand& other) { return bitwise_or_op(input, other); }
Tensor bitwise_xor(const Operand& input, const Operand& other) { return bitwise_xor_op(input, other); }
Tensor bitwise_not(const Tensor& input) {
  return input.dtype() == DType::boolean ? logical_not(input) : bitwise_not_op(input);
}

Tensor bitwise_left_shift(const Operand& input, const Operand& count) { return left_shift_op(input, count); }

Tensor bitwise_right_shift(const Operand& input, const Operand& count) { return right_shift_op(input, count); }

Tensor gcd(const Tensor& a, const Tensor& b) { return gcd_op(a, b); }

Tensor lcm(const Tensor& a, const Tensor& b) { return abs(trunc_divide(a, clamp_min(gcd_op(a, b), 1)) * b); }

}  // namespace pullback
