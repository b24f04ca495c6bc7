#include "pullback/ops/optim/adam.h"

#include "pullback/core/dispatch/layers.h"
#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/kernels/adam.h"
#include "pullback/ops/optim/update_support.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

#define PULLBACK_ADAM_PARAMS                                                                            \
  "Tensor![] weights, Tensor[] grads, Tensor![] steps, Tensor![] means, Tensor![] square_means, "       \
  "Tensor![] largest_square_means, float lr, float beta1, float beta2, float eps, float weight_decay, " \
  "bool decoupled, bool maximize"

/// Adapts a function that takes `AdamState` and `AdamOptions` to the op's flat list of arguments.
template <auto function>
Tensors with_adam_arguments(TensorList weights, TensorList grads, TensorList steps, TensorList means,
                            TensorList square_means, TensorList largest, double lr, double beta1, double beta2,
                            double eps, double decay, bool decoupled, bool maximize) {
  function(weights, grads, {steps, means, square_means, largest}, {lr, beta1, beta2, eps, decay, decoupled, maximize});
  return {};
}

template <class T>
void run_adam_on(TensorList weights, TensorList grads, const AdamState& state, const AdamOptions& options) {
  SmallVector<kernels::AdamArrays<T>, 8> arrays;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (weights[i].dtype() != dtype_of<T>) continue;
    int64_t step = 0;
    visit_float_or_double(state.steps[i].dtype(), [&]<class Count>(Count) {
      step = static_cast<int64_t>(++*state.steps[i].data<Count>());
    });
    arrays.push_back({weights[i].numel(), step, weights[i].data<T>(), grads[i].data<T>(), state.means[i].data<T>(),
                      state.square_means[i].data<T>(),
                      state.largest_square_means.empty() ? nullptr : state.largest_square_means[i].data<T>()});
  }
  if (arrays.empty()) return;
  kernels::adam<T>({options.lr, options.beta1, options.beta2, options.eps, options.weight_decay, options.decoupled,
                    options.maximize},
                   {arrays.data(), arrays.size()});
}

void run_adam(TensorList weights, TensorList grads, const AdamState& state, const AdamOptions& options) {
  run_adam_on<float>(weights, grads, state, options);
  run_adam_on<double>(weights, grads, state, options);
}

void adam_in_ops(TensorList weights, TensorList grads, const AdamState& state, const AdamOptions& options) {
  for (size_t i = 0; i < weights.size(); ++i) {
    const Tensor &weight = weights[i], &mean = state.means[i], &square_mean = state.square_means[i];
    const Tensor step = state.steps[i].add_(1).to(DType::float64);
    Tensor grad = options.maximize ? -grads[i] : grads[i];
    if (options.decoupled) {
      weight *= 1 - options.lr * options.weight_decay;
    } else if (options.weight_decay != 0) {
      grad = add(grad, weight, options.weight_decay);
    }
    mean.copy_(lerp(mean, grad, 1 - options.beta1));
    square_mean.copy_(addcmul(square_mean * options.beta2, grad, grad, 1 - options.beta2));
    const TensorList largest = state.largest_square_means;
    const Tensor& scale = largest.empty() ? square_mean : largest[i].copy_(maximum(largest[i], square_mean));
    const Tensor denominator = sqrt(scale) / sqrt(1 - pow(options.beta2, step)) + options.eps;
    weight -= mean / denominator * (options.lr / (1 - pow(options.beta1, step)));
  }
}

const Op adam_op =
    primitive("_adam", PULLBACK_ADAM_PARAMS)
        .when([](TensorList weights, TensorList grads, TensorList steps, TensorList means, TensorList square_means,
                 TensorList largest) {
          // The kernel walks memory in order, so it serves any dense layout that a weight's tensors share.
          for (size_t i = 0; i < weights.size(); ++i) {
            const Geometry& layout = weights[i].geometry();
            if (!is_float_or_double(weights[i].dtype()) || !is_float_or_double(steps[i].dtype()) ||
                steps[i].impl()->wrapper)
              return false;
            if (!weights[i].is_contiguous() && !is_dense(layout.shape, layout.strides)) return false;
            for (const TensorList list : {weights, grads, means, square_means, largest}) {
              if (list.empty()) continue;
              const bool alike = (list[i].is_contiguous() && weights[i].is_contiguous()) ||
                                 list[i].geometry().strides == layout.strides;
              if (!alike || list[i].dtype() != weights[i].dtype() ||
                  (list[i].impl()->wrapper && complete_subclass_of(list[i]) == nullptr))
                return false;
            }
          }
          return true;
        })
        .shape([] { return TensorMetas(); })
        .kernel([](TensorList, TensorList weights, TensorList grads, TensorList steps, TensorList means,
                   TensorList square_means, TensorList largest, double lr, double beta1, double beta2, double eps,
                   double decay, bool decoupled, bool maximize) {
          run_adam(weights, grads, {steps, means, square_means, largest},
                   {lr, beta1, beta2, eps, decay, decoupled, maximize});
        })
        .decomposition<with_adam_arguments<adam_in_ops>>();

/// Advances the step count and returns it as a tensor. Reading it as a number would break a compiled step's graph.
Tensor next_step(const Tensor& count) { return count.add_(1).to(DType::float64); }

#define PULLBACK_LIKE_ADAM \
  PULLBACK_ONE_WEIGHT "float beta1, float beta2, float eps, float weight_decay, bool decoupled, bool maximize"

const Op adam_composites[] = {
    composite<with_adam_arguments<adam_update>>("_adam_update", PULLBACK_ADAM_PARAMS),
    composite<with_flat_options<adamax_update, double, double, double, double, double, bool, bool>>(
        "_adamax_update", PULLBACK_LIKE_ADAM),
    composite<with_flat_options<radam_update, double, double, double, double, double, bool, bool>>(
        "_radam_update", PULLBACK_LIKE_ADAM),
    composite("_nadam_update", PULLBACK_LIKE_ADAM ", float momentum_decay",
              [](const Tensor& weight, const Tensor& grad, TensorList state, double lr, double beta1, double beta2,
                 double eps, double decay, bool decoupled, bool maximize, double momentum_decay) {
                nadam_update(weight, grad, state, {lr, beta1, beta2, eps, decay, decoupled, maximize}, momentum_decay);
                return Tensors();
              }),
};

}  // namespace

void adam_update(TensorList weights, TensorList grads, const AdamState& state, const AdamOptions& options) {
  const TensorList largest = state.largest_square_means;
  for (const TensorList list :
       {grads, state.steps, state.means, state.square_means, largest.empty() ? weights : largest}) {
    check(list.size() == weights.size(), "adam: got {} weights, but a list of {} for their gradients or state",
          weights.size(), list.size());
  }
  for (size_t i = 0; i < weights.size(); ++i) {
    check(grads[i].layout() == Layout::strided,
          "Adam does not support sparse gradients, please consider SparseAdam instead");
    check(
        state.steps[i].sym_numel() == 1, "adam: a step count must be one number, got shape {}", state.steps[i].shape());
    for (const TensorList list : {grads, state.means, state.square_means, largest.empty() ? weights : largest}) {
      check(list[i].shape() == weights[i].shape(), "adam: a weight has shape {}, but its gradient or state {}",
            weights[i].shape(), list[i].shape());
    }
  }
  const NoGrad no_grad;
  const auto update = [&](TensorList some, TensorList their_grads, const AdamState& own) {
    adam_op.results(
        some, their_grads, own.steps, own.means, own.square_means, own.largest_square_means, options.lr, options.beta1,
        options.beta2, options.eps, options.weight_decay, options.decoupled, options.maximize);
  };
  if (std::ranges::all_of(weights, is_float_or_double, &Tensor::dtype)) return update(weights, grads, state);
  for (size_t i = 0; i < weights.size(); ++i) {
    Tensors moments{state.means[i], state.square_means[i]};
    if (!largest.empty()) moments.push_back(largest[i]);
    update_widely(weights[i], grads[i], moments, [&](const Tensor& weight, const Tensor& grad, TensorList wide) {
      update(weight, grad, {state.steps[i], wide[0], wide[1], wide.from(2)});
    });
  }
}

void adamax_update(const Tensor& weight, const Tensor& grad, TensorList state, const AdamOptions& options) {
  update_widely(weight, grad, state, [&](const Tensor& w, const Tensor& given, TensorList wide) {
    const Tensor g = descent_gradient("Adamax", w, given, wide, 3, options);
    wide[2].copy_(maximum(wide[2] * options.beta2, abs(g) + options.eps));
    w -= moved_towards(wide[1], g, options.beta1) / wide[2] *
         (options.lr / (1 - pow(options.beta1, next_step(wide[0]))));
  });
}

void radam_update(const Tensor& weight, const Tensor& grad, TensorList state, const AdamOptions& options) {
  update_widely(weight, grad, state, [&](const Tensor& w, const Tensor& given, TensorList wide) {
    const Tensor g = descent_gradient("RAdam", w, given, wide, 3, options), t = next_step(wide[0]);
    const Tensor decayed = pow(options.beta2, t);
    // `length` is the length of the simple moving average that the mean square approximates (rho in the RAdam paper).
    // Below 5, the variance of the adaptive rate is not tractable.
    const double limit = 2 / (1 - options.beta2) - 1;
    const Tensor length = limit - 2 * t * decayed / (1 - decayed);
    const Tensor rectifier =
        sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length) * (1 - decayed));
    const Tensor scale =
        where(gt(length, 5), rectifier / (sqrt(moved_towards(wide[2], square(g), options.beta2)) + options.eps), 1);
    w -= moved_towards(wide[1], g, options.beta1) * scale * (options.lr / (1 - pow(options.beta1, t)));
  });
}

void nadam_update(const Tensor& weight, const Tensor& grad, TensorList state, const AdamOptions& options,
                  double momentum_decay) {
  update_widely(weight, grad, state, [&](const Tensor& w, const Tensor& given, TensorList wide) {
    const Tensor g = descent_gradient("NAdam", w, given, wide, 4, options), t = next_step(wide[0]);
    const auto momentum_at = [&](const Tensor& step) {
      return options.beta1 * (1 - 0.5 * pow(0.96, step * momentum_decay));
    };
    const Tensor now = momentum_at(t), ahead = momentum_at(t + 1), product = wide[1].mul_(now).to(DType::float64);
    const Tensor mean =
        moved_towards(wide[2], g, options.beta1) * (ahead / (1 - product * ahead)) + g * ((1 - now) / (1 - product));
    const Tensor spread = moved_towards(wide[3], square(g), options.beta2) / (1 - pow(options.beta2, t));
    w.add_(mean / (sqrt(spread) + options.eps), -options.lr);
  });
}

}  // namespace pullback
