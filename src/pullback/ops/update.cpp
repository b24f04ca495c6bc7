#include "pullback/ops/update.h"

#include <cmath>

#include "pullback/core/kernel_support.h"
#include "pullback/core/layers.h"
#include "pullback/core/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/kernels/adam.h"
#include "pullback/ops/ops.h"
#include "pullback/ops/wide_update.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

#define PULLBACK_ADAM_PARAMS                                                                            \
  "Tensor![] weights, Tensor[] grads, Tensor![] steps, Tensor![] means, Tensor![] square_means, "       \
  "Tensor![] largest_square_means, float lr, float beta1, float beta2, float eps, float weight_decay, " \
  "bool decoupled, bool maximize"

/// Offers a function of the structs as one of the op's flat arguments.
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

const Op update_composites[] = {
    composite<with_adam_arguments<adam_update>>("_adam_update", PULLBACK_ADAM_PARAMS),
    composite("_sgd_update",
              "Tensor weight, Tensor grad, Tensor? velocity, float lr, float momentum, float dampening, float "
              "weight_decay, bool nesterov, bool maximize",
              [](const Tensor& weight, const Tensor& grad, const Tensor& velocity, double lr, double momentum,
                 double dampening, double decay, bool nesterov, bool maximize) {
                return sgd_update(weight, grad, velocity, {lr, momentum, dampening, decay, nesterov, maximize});
              }),
    composite<joint_norm>("_joint_norm", "Tensor[] tensors, float order"),
    composite<clip_by_norm_>("_clip_by_norm_", "Tensor[] grads, float max_norm, float order"),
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
  if (std::ranges::none_of(weights, is_half, &Tensor::dtype)) return update(weights, grads, state);
  for (size_t i = 0; i < weights.size(); ++i) {
    Tensors moments{state.means[i], state.square_means[i]};
    if (!largest.empty()) moments.push_back(largest[i]);
    update_widely(weights[i], grads[i], moments, [&](const Tensor& weight, const Tensor& grad, TensorList wide) {
      update(weight, grad, {state.steps[i], wide[0], wide[1], wide.from(2)});
    });
  }
}

Tensor sgd_update(const Tensor& weight, const Tensor& grad, const Tensor& velocity, const SgdOptions& options) {
  const NoGrad no_grad;
  Tensor direction = options.maximize ? -grad : grad;
  if (options.weight_decay != 0) direction = add(direction, weight, options.weight_decay);
  Tensor moved;
  if (options.momentum != 0) {
    moved =
        velocity.defined() ? velocity.mul_(options.momentum).add_(direction, 1 - options.dampening) : direction.clone();
    direction = options.nesterov ? add(direction, moved, options.momentum) : moved;
  }
  weight.add_(direction, -options.lr);
  return moved;
}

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

Tensor joint_norm(TensorList tensors, double order) {
  if (tensors.empty()) return zeros({});
  Tensors norms;
  for (const Tensor& tensor : tensors) {
    // Sharded tensors may be on different meshes. Each is reduced once, before anything that is not linear.
    const bool squares = order == 2 && complete_subclass_of(tensor) != nullptr;
    Tensor norm =
        squares ? sum_of_squares(tensor, {}, false, compute_dtype(tensor.dtype())) : vector_norm(tensor, order);
    if (const Subclass* subclass = complete_subclass_of(norm)) norm = subclass->to_plain(norm);
    norms.push_back(squares ? sqrt(norm).to(tensor.dtype()) : norm);
  }
  return vector_norm(stack(norms), order);
}

Tensor clip_by_norm_(TensorList grads, double max_norm, double order) {
  const NoGrad no_grad;
  Tensor total = joint_norm(grads, order);
  const Tensor factor = clamp_max(max_norm / (total + 1e-6), 1);
  for (const Tensor& grad : grads) grad *= factor;
  return !grads.empty() && complete_subclass_of(grads[0]) != nullptr ? total + new_zeros(grads[0], {}) : total;
}

}  // namespace pullback
