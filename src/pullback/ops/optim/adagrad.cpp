#include "pullback/ops/optim/adagrad.h"

#include "pullback/core/dispatch/layers.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/optim/update_support.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/transcendental.h"

namespace pullback {
namespace {

using namespace detail;

const Op adagrad_composites[] = {
    composite<with_flat_options<rmsprop_update, double, double, double, double, double, bool, bool>>(
        "_rmsprop_update",
        PULLBACK_ONE_WEIGHT "float alpha, float eps, float weight_decay, float momentum, bool centered, bool maximize"),
    composite<with_flat_options<adadelta_update, double, double, double, double, bool>>(
        "_adadelta_update", PULLBACK_ONE_WEIGHT "float rho, float eps, float weight_decay, bool maximize"),
};

}  // namespace

void adagrad_update(const Tensor& weight, const Tensor& grad, const Tensor& step, const Tensor& sum,
                    const AdagradOptions& options) {
  update_widely(weight, grad, sum, [&](const Tensor& w, const Tensor& g, TensorList sums) {
    Tensor direction = options.maximize ? -g : g;
    if (options.weight_decay != 0) direction = add(direction, w, options.weight_decay);
    const Tensor rate = options.lr / (1 + step.to(DType::float64) * options.lr_decay);
    step += 1;
    sums[0] += square(direction);
    w -= direction / (sqrt(sums[0]) + options.eps) * rate;
  });
}

void rmsprop_update(const Tensor& weight, const Tensor& grad, TensorList state, const RmspropOptions& options) {
  update_widely(weight, grad, state, [&](const Tensor& w, const Tensor& given, TensorList wide) {
    const size_t slots = 2 + (options.momentum > 0 ? 1 : 0) + (options.centered ? 1 : 0);
    const Tensor g = descent_gradient(
        "RMSprop", w, given, wide, slots,
        {.weight_decay = options.weight_decay, .decoupled = false, .maximize = options.maximize});
    wide[0] += 1;
    Tensor spread = moved_towards(wide[1], square(g), options.alpha);
    if (options.centered) spread = spread - square(moved_towards(wide.back(), g, options.alpha));
    const Tensor step = g / (sqrt(spread) + options.eps);
    w.add_(options.momentum > 0 ? wide[2].mul_(options.momentum).add_(step) : step, -options.lr);
  });
}

void adadelta_update(const Tensor& weight, const Tensor& grad, TensorList state, const AdadeltaOptions& options) {
  update_widely(weight, grad, state, [&](const Tensor& w, const Tensor& given, TensorList wide) {
    const Tensor g = descent_gradient(
        "Adadelta", w, given, wide, 3,
        {.weight_decay = options.weight_decay, .decoupled = false, .maximize = options.maximize});
    wide[0] += 1;
    const Tensor step =
        g * sqrt((wide[2] + options.eps) / (moved_towards(wide[1], square(g), options.rho) + options.eps));
    moved_towards(wide[2], square(step), options.rho);
    w.add_(step, -options.lr);
  });
}

}  // namespace pullback
