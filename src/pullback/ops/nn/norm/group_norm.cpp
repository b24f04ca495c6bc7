#include "pullback/ops/nn/norm/group_norm.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/creation/input_format.h"
#include "pullback/ops/nn/norm/batch_norm.h"
#include "pullback/ops/nn/norm/channel_norm.h"
#include "pullback/ops/nn/norm/layer_norm.h"
#include "pullback/ops/nn/pool/avg_pool.h"
#include "pullback/ops/nn/support/spatial.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/reduce/mean_var.h"
#include "pullback/ops/shape/pad.h"
#include "pullback/ops/support/axes.h"
#include "pullback/ops/support/channels_last.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

/// The weight or bias of `group_norm` in the dtype of `x`.
Tensor group_parameter(const Tensor& vector, const Tensor& x) {
  if (!vector.defined()) return vector;
  check(vector.shape() == x.shape(1), "group_norm: the weight and bias must have shape [{}], got {}", x.shape(1),
        vector.shape());
  return vector.to(x.dtype());
}

/// [batch, groups, the rest].
Tensor in_channel_groups(const Tensor& x, SymInt groups) {
  return x.reshape({x.shape(0), groups, groups == 0 ? 0 : element_count(x.shape().from(1)) / groups});
}

/// The mean and the inverse deviation of [batch, groups, the rest], with all three axes.
TensorPair group_moments(const Tensor& grouped, double eps) {
  const Tensor centre = grouped.mean(2, true);
  return {centre, rsqrt(square(grouped - centre).mean(2, true) + eps)};
}

Tensor standardized_in_groups(const Tensor& x, int64_t groups, double eps) {
  const Tensor grouped = in_channel_groups(x, groups);
  return layer_norm(grouped, grouped.shape(2), {}, {}, eps).reshape(x.shape());
}

kernels::ChannelLayout group_layout(const Tensor& input, int64_t groups) {
  const int64_t channels = input.size(1), positions = input.numel() / input.size(0) / channels;
  const int64_t rows = has_channels_last(input) ? positions : 1;
  return {rows, channels, positions / rows, input.size(0), channels / groups};
}

// The decomposition recomputes the statistics, so that they are differentiated too.
const Op group_norm_backward_op =
    primitive("_group_norm_backward",
              "Tensor grad, Tensor input, Tensor? weight, int groups, float eps, bool for_input, bool for_weight, "
              "bool for_bias, Tensor mean, Tensor rstd")
        .when([](const Tensor& grad) { return grad.sym_numel() != 0; })
        .axes([] { return "b~~~,b~~~,_,b__->b~~~,_"; })
        .shape([](const Tensor&, const Tensor& input, const Tensor&, int64_t, double, bool for_input, bool for_weight,
                  bool for_bias) {
          return TensorMetas{like_batch(input, for_input), one_for_each_channel(input, for_weight),
                             one_for_each_channel(input, for_bias)};
        })
        .kernel([](TensorList out, const Tensor& grad, const Tensor& input, const Tensor& weight, int64_t groups,
                   double, bool, bool, bool, const Tensor& mean, const Tensor& inverse_deviation) {
          run_norm_backward(group_layout(input, groups), out, grad, input, weight, mean, inverse_deviation);
        })
        .decomposition([](const Tensor& grad, const Tensor& input, const Tensor& weight, int64_t groups, double eps,
                          bool for_input, bool for_weight, bool for_bias) {
          const Tensor grouped = in_channel_groups(input, groups);
          const auto [centre, inverse_deviation] = group_moments(grouped, eps);
          const Tensor values = (grouped - centre) * inverse_deviation;
          const Ints axes = axes_beside_channels(input.dim());
          Tensors grads(3);
          if (for_input) {
            const Tensor scaled = in_channel_groups(scale_channels(grad, weight, {}), groups);
            const Tensor projected = scaled - scaled.mean(2, true) - values * (scaled * values).mean(2, true);
            grads[0] = (projected * inverse_deviation).reshape(input.shape());
          }
          if (for_weight) grads[1] = (grad * values.reshape(input.shape())).sum(axes);
          if (for_bias) grads[2] = grad.sum(axes);
          return grads;
        });

// The results are the output, and the mean and the inverse deviation of each sample's groups.
const Op group_norm_op =
    primitive("_group_norm", "Tensor input, Tensor? weight, Tensor? bias, int groups, float eps")
        .when([](const Tensor& input) { return input.sym_numel() != 0; })
        .axes([] { return "b~~~,_->b~~~,b__"; })
        .shape([](const Tensor& input, const Tensor&, const Tensor&, int64_t groups) {
          const TensorMeta statistic = {{input.shape(0), groups, 1}, input.dtype()};
          return TensorMetas{like_batch(input), statistic, statistic};
        })
        .kernel([](TensorList out, const Tensor& input, const Tensor& weight, const Tensor& bias, int64_t groups,
                   double eps) { run_norm(group_layout(input, groups), out, input, weight, bias, eps); })
        .decomposition([](const Tensor& input, const Tensor& weight, const Tensor& bias, int64_t groups, double eps) {
          const auto [centre, inverse_deviation] = group_moments(in_channel_groups(input.detach(), groups), eps);
          return Tensors{
              scale_channels(standardized_in_groups(input, groups, eps), weight, bias), centre, inverse_deviation};
        })
        .differentiable_results(1)
        .joint_pullback({0, 1, 2}, reads(0, 1, result(1), result(2)), [](const Derivation& c) {
          return group_norm_backward_op.results(
              c.grad(), c.input(0), c.input(1), c.arg<int64_t>(3), c.arg<double>(4), c.wants(0), c.wants(1), c.wants(2),
              c.result(1), c.result(2));
        });

Tensor normalized_in_groups(const Tensor& input, int64_t groups, const Tensor& weight, const Tensor& bias, double eps) {
  check(input.dim() >= 2 && groups > 0 && input.shape(1) % groups == 0,
        "group_norm: cannot split the channels of shape {} into {} groups", input.shape(), groups);
  return in_full_precision("group_norm", input, [&](const Tensor& x) {
    return group_norm_op.results(x, group_parameter(weight, x), group_parameter(bias, x), groups, eps)[0];
  });
}

/// A normalised tensor with the mean and the inverse deviation that its input had over `axes`.
Tensors with_moments(const Tensor& normalized, const Tensor& input, IntList axes, bool keepdim, double eps) {
  const Tensor x = input.to(compute_dtype(input.dtype()));
  const Tensor centre = x.mean(axes, true), variance = square(x - centre).mean(axes, keepdim);
  return {normalized, centre.reshape(variance.shape()).to(input.dtype()), rsqrt(variance + eps).to(input.dtype())};
}

/// Like PyTorch, this rejects a batch that has only one value in each group.
Tensor checked_group_norm(const Tensor& input, int64_t groups, const Tensor& weight, const Tensor& bias, double eps) {
  check<ValueError>(input.dim() < 2 || element_count(input.shape().from(1)) != groups || input.shape(0) != 1,
                    "group_norm: Expected more than 1 value per channel when training, got shape {} for {} groups",
                    input.shape(), groups);
  return group_norm(input, groups, weight, bias, eps);
}

const Op group_norm_composites[] = {
    composite<checked_group_norm>(
        "group_norm", "Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, float eps=1e-05")
        .layer(),
    composite<instance_norm>("instance_norm",
                             "Tensor input, Tensor? running_mean=None, Tensor? running_var=None, Tensor? weight=None, "
                             "Tensor? bias=None, bool use_input_stats=True, float momentum=0.1, float eps=1e-05")
        .layer(),
    composite<local_response_norm>(
        "local_response_norm", "Tensor input, int size, float alpha=0.0001, float beta=0.75, float k=1.0")
        .layer(),
    composite<native_layer_norm>(
        "native_layer_norm", "Tensor input, int[] normalized_shape, Tensor? weight, Tensor? bias, float eps")
        .layer(),
    composite<native_group_norm>(
        "native_group_norm", "Tensor input, Tensor? weight, Tensor? bias, int N, int C, int HxW, int group, float eps")
        .layer(),
    composite<native_batch_norm>(
        "native_batch_norm",
        "Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? "
        "running_var, bool training, float momentum, float eps")
        .layer(),
};

}  // namespace

Tensor group_norm(const Tensor& input, int64_t groups, const Tensor& weight, const Tensor& bias, double eps) {
  return in_format_of(input, normalized_in_groups(input, groups, weight, bias, eps));
}

Tensor instance_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight,
                     const Tensor& bias, bool use_input_stats, double momentum, double eps) {
  if (!use_input_stats) return batch_norm(input, running_mean, running_var, weight, bias, false, momentum, eps);
  check<ValueError>(input.dim() > 2 && element_count(input.shape().from(2)) != 1,
                    "instance_norm: expected more than 1 spatial element when training, got shape {}", input.shape());
  // As in PyTorch, the result is contiguous whatever the input is.
  Tensor result = normalized_in_groups(input.contiguous(), std::max<int64_t>(input.size(1), 1), weight, bias, eps);
  for (const Tensor* running : {&running_mean, &running_var}) {
    if (!running->defined() || input.sym_numel() == 0) continue;
    check(running->shape() == input.shape(1), "instance_norm: a running statistic must have shape [{}], got {}",
          input.shape(1), running->shape());
    const NoGrad unrecorded;
    const Tensor x = input.detach().flatten(2).to(compute_dtype(input.dtype()));
    running->copy_(lerp(running->to(x.dtype()), (running == &running_mean ? x.mean(2) : var(x, 2)).mean(0), momentum));
  }
  return result;
}

Tensor local_response_norm(const Tensor& input, int64_t size, double alpha, double beta, double k) {
  check<ValueError>(input.dim() >= 3 && size > 0,
                    "local_response_norm: expected 3 or more dimensions and a positive size, got shape {} and {}",
                    input.shape(), size);
  if (input.sym_numel() == 0) return input;
  if (is_half(input.dtype()))
    return local_response_norm(input.to(DType::float32), size, alpha, beta, k).to(input.dtype());
  const Tensor squares = constant_pad(square(input).flatten(2), {0, 0, size / 2, (size - 1) / 2});
  return input / pow(k + alpha * avg_pool2d(squares, {size, 1}, {.stride = {1}}).reshape(input.shape()), beta);
}

Tensors native_layer_norm(const Tensor& input, ShapeRef shape, const Tensor& weight, const Tensor& bias, double eps) {
  const Tensor normalized = layer_norm(input, shape, weight, bias, eps);
  return with_moments(normalized, input.detach(), trailing_axes(std::ssize(shape)), true, eps);
}

Tensors native_group_norm(const Tensor& input, const Tensor& weight, const Tensor& bias, SymInt batch, SymInt channels,
                          SymInt positions, int64_t groups, double eps) {
  const Tensor normalized = group_norm(input.reshape({batch, channels, positions}), groups, weight, bias, eps);
  return with_moments(normalized.reshape(input.shape()), in_channel_groups(input, groups), 2, false, eps);
}

Tensors native_batch_norm(const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
                          const Tensor& running_var, bool training, double momentum, double eps) {
  const Tensor normalized = batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps);
  if (!training) return {normalized, empty({0}, input.options()), empty({0}, input.options())};
  return with_moments(normalized, input.detach(), axes_beside_channels(input.dim()), false, eps);
}

}  // namespace pullback
