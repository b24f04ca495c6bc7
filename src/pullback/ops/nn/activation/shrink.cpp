#include "pullback/ops/nn/activation/shrink.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

const Op shrink_composites[] = {
    composite<tanhshrink>("tanhshrink", "Tensor input").layer(),
    composite<hardshrink>("hardshrink", "Tensor input, float lambd=0.5"),
    composite<softshrink>("softshrink", "Tensor input, float lambd=0.5").layer(),
};

}  // namespace

Tensor tanhshrink(const Tensor& input) { return input - tanh(input); }

Tensor hardshrink(const Tensor& input, double lambda) {
  return in_full_precision("hardshrink", input, [&](const Tensor& x) { return where(le(abs(x), lambda), 0, x); });
}

Tensor softshrink(const Tensor& input, double lambda) {
  check(lambda >= 0 && (input.dtype() != DType::float32 || lambda <= std::numeric_limits<float>::max()),
        "softshrink: lambda must be at least 0 and fit {}, got {}", input.dtype(), lambda);
  return in_full_precision(
      "softshrink", input, [&](const Tensor& x) { return where(le(abs(x), lambda), 0, x - sign(x) * lambda); });
}

}  // namespace pullback
