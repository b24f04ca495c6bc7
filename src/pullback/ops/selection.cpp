#include "pullback/ops/selection.h"

#include <cstring>

#include "pullback/base/parallel.h"
#include "pullback/core/kernel_support.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/ops/arithmetic.h"
#include "pullback/ops/comparison.h"
#include "pullback/ops/creation.h"
#include "pullback/ops/factory.h"
#include "pullback/ops/pointwise.h"

namespace pullback {
namespace {

using namespace detail;

const Op where_op =
    pointwise<scalar::Where>("_where", "Tensor condition, Operand input, Operand other")
        .pullback(1, reads(0), [](auto& c) { return where(c.input(0), c.grad(), 0); })
        .pullback(2, reads(0), [](auto& c) { return where(c.input(0), 0, c.grad()); });

/// The gradient of the operand that `loses` where the comparison holds.
template <auto loses, size_t own>
Tensor winners_share(const Derivation& c) {
  const Tensor &mine = c.input(own), &other = c.input(1 - own);
  return where(loses(mine, other), 0, where(eq(mine, other), c.grad() / 2, c.grad()));
}

const Op maximum_op =
    pointwise<scalar::Maximum>("maximum", kTwoTensors)
        .pullback(0, reads(0, 1), winners_share<lt, 0>)
        .pullback(1, reads(0, 1), winners_share<lt, 1>);

const Op minimum_op =
    pointwise<scalar::Minimum>("minimum", kTwoTensors)
        .pullback(0, reads(0, 1), winners_share<gt, 0>)
        .pullback(1, reads(0, 1), winners_share<gt, 1>);

// At a bound, the whole gradient goes to the input.
const Op clamp_min_op =
    pointwise<scalar::ClampMin>("clamp_min", "Tensor input, Operand min")
        .pullback(0, reads(0, 1), [](auto& c) { return where(ge(c.input(0), c.input(1)), c.grad(), 0); })
        .pullback(1, reads(0, 1), [](auto& c) { return where(lt(c.input(0), c.input(1)), c.grad(), 0); });

const Op clamp_max_op =
    pointwise<scalar::ClampMax>("clamp_max", "Tensor input, Operand max")
        .pullback(0, reads(0, 1), [](auto& c) { return where(le(c.input(0), c.input(1)), c.grad(), 0); })
        .pullback(1, reads(0, 1), [](auto& c) { return where(gt(c.input(0), c.input(1)), c.grad(), 0); });

const Op clamp_op =
    pointwise<scalar::Clamp>("_clamp", "Tensor input, Operand min, Operand max")
        .pullback(0, reads(0, 1, 2),
                  [](auto& c) {
                    return where(logical_and(ge(c.input(0), c.input(1)), le(c.input(0), c.input(2))), c.grad(), 0);
                  })
        .pullback(1, reads(0, 1, 2),
                  [](auto& c) {
                    return where(logical_and(lt(c.input(0), c.input(1)), le(c.input(1), c.input(2))), c.grad(), 0);
                  })
        .pullback(2, reads(0, 1, 2), [](auto& c) {
          return where(logical_or(gt(c.input(0), c.input(2)), gt(c.input(1), c.input(2))), c.grad(), 0);
        });

const Op triangle_op =
    primitive("_triangle", "Tensor input, int diagonal, bool upper")
        .shape([](const Tensor& input) { return TensorMeta{input.shape().copy(), input.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& input, int64_t diagonal, bool upper) {
          if (out.numel() == 0) return;
          copy_elements(out, input);
          const int64_t height = out.size(-2), width = out.size(-1), size = item_size(out.dtype());
          auto* const data = static_cast<std::byte*>(out.data_ptr());
          parallel_for(row_count(out), kernels::grain_for(width), [&](int64_t begin, int64_t end) {
            for (int64_t row = begin; row < end; ++row) {
              const int64_t edge = std::clamp<int64_t>(row % height + diagonal + (upper ? 0 : 1), 0, width);
              std::memset(data + (row * width + (upper ? 0 : edge)) * size, 0, (upper ? edge : width - edge) * size);
            }
          });
        })
        .decomposition([](const Tensor& input, int64_t diagonal, bool upper) {
          const Tensor columns = arange(input.shape(-1), {.device = input.device()});
          const Tensor crossings = (arange(input.shape(-2), {.device = input.device()}) + diagonal).unsqueeze(1);
          return where(upper ? ge(columns, crossings) : le(columns, crossings), input, false);
        })
        .pullback(
            0, reads(), [](const Derivation& c) { return triangle_op(c.grad(), c.arg<int64_t>(1), c.arg<bool>(2)); })
        .forward(Forward::linear)
        .batching(Batching::leading);

Tensor triangle(const Tensor& input, int64_t diagonal, bool upper) {
  check(input.dim() >= 2, "{}: the input must have at least 2 dimensions, got shape {}", upper ? "triu" : "tril",
        input.shape());
  constexpr int64_t kBeyondAnySize = int64_t{1} << 62;
  return triangle_op(input, std::clamp(diagonal, -kBeyondAnySize, kBeyondAnySize), upper);
}

/// A number wins over NaN.
template <auto wins>
Tensor choose_number(const Tensor& a, const Tensor& b) {
  return where(logical_or(wins(a, b), isnan(b)), a, b);
}

Tensor heaviside(const Tensor& input, const Tensor& at_zero) {
  check(input.dtype() == at_zero.dtype(), "heaviside: {} did not match {}", input.dtype(), at_zero.dtype());
  return where(eq(input, 0), at_zero, gt(input, 0).to(input.dtype()));
}

const Op selection_composites[] = {
    composite<choose_number<ge>>("fmax", kTwoTensors),
    composite<choose_number<le>>("fmin", kTwoTensors),
    composite<heaviside>("heaviside", "Tensor input, Tensor values").in_place(),
    composite<where>("where", "Tensor condition, Operand input, Operand other"),
    composite<masked_fill>("masked_fill", "Tensor input, Tensor mask, Operand value").in_place(),
    composite<clamp>("clamp", "Tensor input, Operand? min=None, Operand? max=None").in_place(),
    composite<tril>("tril", "Tensor input, int diagonal=0").in_place(),
    composite<triu>("triu", "Tensor input, int diagonal=0").in_place(),
};

}  // namespace

Tensor where(const Tensor& condition, const Operand& input, const Operand& other) {
  check(condition.dtype() == DType::boolean, "where: the condition must be a bool tensor, got {}", condition.dtype());
  return where_op(condition, input, other);
}

Tensor masked_fill(const Tensor& input, const Tensor& mask, const Operand& value) {
  check(mask.dtype() == DType::boolean, "masked_fill: the mask must be a bool tensor, got {}", mask.dtype());
  check(value->dim() == 0, "masked_fill: the value must have no dimensions, got shape {}", value->shape());
  return where(mask, as_element_of(input, *value), input).contiguous();
}

Tensor maximum(const Operand& input, const Operand& other) { return maximum_op(input, other); }
Tensor minimum(const Operand& input, const Operand& other) { return minimum_op(input, other); }
Tensor clamp_min(const Tensor& input, const Operand& low) { return clamp_min_op(input, low); }
Tensor clamp_max(const Tensor& input, const Operand& high) { return clamp_max_op(input, high); }

Tensor clamp(const Tensor& input, const Operand& low, const Operand& high) {
  check(low->defined() || high->defined(), "clamp: at least one of 'min' and 'max' must not be None");
  if (!low->defined()) return clamp_max(input, high);
  return high->defined() ? clamp_op(input, low, high) : clamp_min(input, low);
}

Tensor tril(const Tensor& input, int64_t diagonal) { return triangle(input, diagonal, false); }
Tensor triu(const Tensor& input, int64_t diagonal) { return triangle(input, diagonal, true); }

}  // namespace pullback
