#include "pullback/ops/gumbel_softmax.h"

#include "pullback/core/op_builder.h"
#include "pullback/ops/composing.h"
#include "pullback/ops/ops.h"

namespace pullback {
namespace {

using namespace detail;

const Op gumbel_softmax_composite =
    composite<gumbel_softmax>("gumbel_softmax", "Tensor logits, float tau, bool hard, int dim").layer();

}  // namespace

Tensor gumbel_softmax(const Tensor& logits, double temperature, bool hard, int64_t axis) {
  return in_full_precision("gumbel_softmax", logits, [&](const Tensor& x) {
    const Tensor uniform = clamp_min(rand(x.shape(), x.options()), std::numeric_limits<float>::min());
    Tensor soft = softmax((x - log(-log(uniform))) / temperature, axis);
    if (!hard) return soft;
    const Tensor fixed = soft.detach();
    return scatter(zeros_like(fixed), axis, argmax(fixed, axis, true), 1) + (soft - fixed);
  });
}

}  // namespace pullback
