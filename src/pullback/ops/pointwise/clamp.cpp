#include "pullback/ops/pointwise/clamp.h"

#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/pointwise_op.h"
#include "pullback/ops/pointwise/where.h"

namespace pullback {
namespace {

using namespace detail;

/// The gradient of operand `own` of `maximum` or `minimum`. `loses` is the comparison under which the other operand is
/// chosen.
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

/// A number wins over NaN.
template <auto wins>
Tensor choose_number(const Tensor& a, const Tensor& b) {
  return where(logical_or(wins(a, b), isnan(b)), a, b);
}

const Op clamp_composites[] = {
    composite<fmax>("fmax", kTwoTensors),
    composite<fmin>("fmin", kTwoTensors),
    composite<heaviside>("heaviside", "Tensor input, Tensor values").in_place(),
    composite<clamp>("clamp", "Tensor input, Operand? min=None, Operand? max=None").in_place(),
};

}  // namespace

Tensor maximum(const Operand& input, const Operand& other) { return maximum_op(input, other); }
Tensor minimum(const Operand& input, const Operand& other) { return minimum_op(input, other); }
Tensor clamp_min(const Tensor& input, const Operand& low) { return clamp_min_op(input, low); }
Tensor clamp_max(const Tensor& input, const Operand& high) { return clamp_max_op(input, high); }

Tensor clamp(const Tensor& input, const Operand& low, const Operand& high) {
  check(low->defined() || high->defined(), "clamp: at least one of 'min' and 'max' must not be None");
  if (!low->defined()) return clamp_max(input, high);
  return high->defined() ? clamp_op(input, low, high) : clamp_min(input, low);
}

Tensor fmax(const Tensor& input, const Tensor& other) { return choose_number<ge>(input, other); }

Tensor fmin(const Tensor& input, const Tensor& other) { return choose_number<le>(input, other); }

Tensor heaviside(const Tensor& input, const Tensor& at_zero) {
  check(input.dtype() == at_zero.dtype(), "heaviside: {} did not match {}", input.dtype(), at_zero.dtype());
  return where(eq(input, 0), at_zero, gt(input, 0).to(input.dtype()));
}

}  // namespace pullback
