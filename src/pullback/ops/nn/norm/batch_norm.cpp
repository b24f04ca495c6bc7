#include "pullback/ops/nn/norm/batch_norm.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/nn/norm/channel_norm.h"
#include "pullback/ops/nn/support/spatial.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/reduce/mean_var.h"
#include "pullback/ops/support/channels_last.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

/// The statistics keep their axes, so that they broadcast against the input.
struct StandardizedChannels {
  StandardizedChannels(const Tensor& input, double eps)
      : axes(axes_beside_channels(input.dim())), mean(input.mean(axes, true)) {
    const Tensor centred = input - mean;
    variance = square(centred).mean(axes, true);
    inverse_deviation = rsqrt(variance + eps);
    values = centred * inverse_deviation;
  }

  Ints axes;
  Tensor mean;
  Tensor variance;
  Tensor inverse_deviation;
  Tensor values;
};

/// The gradients of the input, the weight and the bias. `values` is the standardised input.
Tensors batch_norm_gradients(const Tensor& grad, const Tensor& values, const Tensor& inverse_deviation,
                             const Tensor& weight, bool for_input, bool for_weight, bool for_bias) {
  const Ints axes = axes_beside_channels(grad.dim());
  const Tensor along_values = grad * values;
  Tensors grads(3);
  if (for_input) {
    const Tensor projected = grad - grad.mean(axes, true) - values * along_values.mean(axes, true);
    grads[0] = scale_channels(projected * inverse_deviation, weight, {});
  }
  if (for_weight) grads[1] = along_values.sum(axes);
  if (for_bias) grads[2] = grad.sum(axes);
  return grads;
}

kernels::ChannelLayout channel_layout(const Tensor& input) {
  const int64_t channels = input.size(1), count = input.numel() / channels;
  const int64_t rows = has_channels_last(input) ? count : input.size(0);
  return {rows, channels, count / rows};
}

// The decomposition recomputes the statistics, so that they are differentiated too.
const Op batch_norm_backward_op =
    primitive("_batch_norm_backward",
              "Tensor grad, Tensor input, Tensor? weight, float eps, bool for_input, bool for_weight, bool for_bias, "
              "Tensor mean, Tensor rstd")
        .shape([](const Tensor&, const Tensor& input, const Tensor&, double, bool for_input, bool for_weight,
                  bool for_bias) {
          return TensorMetas{like_batch(input, for_input), one_for_each_channel(input, for_weight),
                             one_for_each_channel(input, for_bias)};
        })
        .kernel([](TensorList out, const Tensor& grad, const Tensor& input, const Tensor& weight, double, bool, bool,
                   bool, const Tensor& mean, const Tensor& inverse_deviation) {
          run_norm_backward(channel_layout(input), out, grad, input, weight, mean, inverse_deviation);
        })
        .decomposition([](const Tensor& grad, const Tensor& input, const Tensor& weight, double eps, bool for_input,
                          bool for_weight, bool for_bias) {
          const StandardizedChannels x(input, eps);
          return batch_norm_gradients(grad, x.values, x.inverse_deviation, weight, for_input, for_weight, for_bias);
        })
        .sharded_form([](const Tensor& grad, const Tensor& input, const Tensor& weight, double, bool for_input,
                         bool for_weight, bool for_bias, const Tensor& mean, const Tensor& inverse_deviation) {
          const Tensor scale = along_channels(inverse_deviation, input.dim());
          const Tensor values = (input - along_channels(mean, input.dim())) * scale;
          return batch_norm_gradients(grad, values, scale, weight, for_input, for_weight, for_bias);
        });

// The input is not empty. The results are the output, and each channel's mean, inverse deviation and unbiased variance.
const Op batch_norm_op =
    primitive("_batch_norm", "Tensor input, Tensor? weight, Tensor? bias, float eps")
        .shape([](const Tensor& input) {
          const TensorMeta statistic = one_for_each_channel(input);
          return TensorMetas{like_batch(input), statistic, statistic, statistic};
        })
        .kernel([](TensorList out, const Tensor& input, const Tensor& weight, const Tensor& bias, double eps) {
          run_norm(channel_layout(input), out, input, weight, bias, eps);
        })
        .decomposition([](const Tensor& input, const Tensor& weight, const Tensor& bias, double eps) {
          const StandardizedChannels x(input, eps);
          return Tensors{scale_channels(x.values, weight, bias), x.mean.detach().flatten(),
                         x.inverse_deviation.detach().flatten(), var(input.detach(), x.axes)};
        })
        // Ranks that have parts of the batch exchange only sums for each channel.
        .sharded_form([](const Tensor& input, const Tensor& weight, const Tensor& bias, double eps) {
          const StandardizedChannels x(input, eps);
          const auto count = static_cast<double>(element_count(input.shape().from(2)).value() * input.size(0));
          return Tensors{scale_channels(x.values, weight, bias), x.mean.flatten(), x.inverse_deviation.flatten(),
                         x.variance.flatten() * (count / (count - 1))};
        })
        .differentiable_results(1)
        .joint_pullback({0, 1, 2}, reads(0, 1, result(1), result(2)), [](const Derivation& c) {
          return batch_norm_backward_op.results(
              c.grad(), c.input(0), c.input(1), c.arg<double>(3), c.wants(0), c.wants(1), c.wants(2), c.result(1),
              c.result(2));
        });

const Op batch_norm_composite =
    composite<batch_norm>("batch_norm",
                          "Tensor input, Tensor? running_mean, Tensor? running_var, Tensor? weight=None, "
                          "Tensor? bias=None, bool training=False, Operand momentum=0.1, float eps=1e-05")
        .layer();

}  // namespace

Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight,
                  const Tensor& bias, bool training, const Operand& momentum, double eps) {
  check_floating("batch_norm", input.dtype());
  if (input.dim() == 1 && input.shape(0) == 0) return input.clone();
  check<IndexError>(input.dim() >= 2, "batch_norm: expected an input of [batch, channels, ...], got {}", input.shape());
  check<ValueError>(
      training ? eps > 0 : eps >= 0, "batch_norm: eps must be positive in training, and never negative, got {}", eps);
  check(training || (running_mean.defined() && running_var.defined()),
        "batch_norm: running_mean and running_var must be defined in evaluation mode");
  check<ValueError>(running_mean.defined() == running_var.defined(),
                    "batch_norm: running_mean and running_var must both be given, or neither");
  const DType compute = compute_dtype(input.dtype());
  const auto prepared = [&](const Tensor& vector, std::string_view name) {
    if (!vector.defined()) return vector;
    check(vector.shape() == input.shape(1), "batch_norm: {} must have shape [{}] for the input {}, got {}", name,
          input.shape(1), input.shape(), vector.shape());
    check(compute_dtype(vector.dtype()) == compute, "batch_norm: the input is {}, but {} is {}", input.dtype(), name,
          vector.dtype());
    return vector.to(compute);
  };
  const Tensor x = input.to(compute), scale = prepared(weight, "weight"), shift = prepared(bias, "bias");
  const Tensor mean = prepared(running_mean, "running_mean"), variance = prepared(running_var, "running_var");
  if (input.sym_numel() == 0) return scale_channels(x.clone(), scale, shift).to(input.dtype());

  if (!training) {
    // No pullback here reads the running statistics themselves, so training may move them before the backward pass.
    const Tensor inverse_deviation = rsqrt(variance + eps);
    const Tensor slope = scale.defined() ? inverse_deviation * scale : inverse_deviation;
    const Tensor offset = -mean * slope;
    return scale_channels(x, slope, shift.defined() ? offset + shift : offset).to(input.dtype());
  }

  check<ValueError>(input.sym_numel() != input.shape(1),
                    "batch_norm: expected more than 1 value per channel when training, got shape {}", input.shape());
  const Tensors results = batch_norm_op.results(x, scale, shift, eps);
  if (running_mean.defined()) {
    const NoGrad unrecorded;
    running_mean.copy_(lerp(mean, results[1], momentum));
    running_var.copy_(lerp(variance, results[3], momentum));
  }
  return results[0].to(input.dtype());
}

}  // namespace pullback
