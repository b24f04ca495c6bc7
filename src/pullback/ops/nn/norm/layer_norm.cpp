#include "pullback/ops/nn/norm/layer_norm.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/layer_norm.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

struct Standardized {
  Tensor values;
  Tensor mean;
  Tensor inverse_deviation;
};

Standardized standardize(const Tensor& input, double eps) {
  const Tensor mean = input.mean(-1, true);
  const Tensor centred = input - mean;
  const Tensor inverse_deviation = rsqrt(square(centred).mean(-1, true) + eps);
  return {centred * inverse_deviation, mean, inverse_deviation};
}

// Both ops work along the last axis. The decomposition recomputes the statistics, so that they are differentiated too.
const Op layer_norm_backward_op =
    primitive("_layer_norm_backward",
              "Tensor grad, Tensor input, Tensor? weight, float eps, bool for_input, bool for_weight, bool for_bias, "
              "Tensor mean, Tensor rstd")
        .shape([](const Tensor& grad, const Tensor&, const Tensor&, double, bool for_input, bool for_weight,
                  bool for_bias) {
          return TensorMetas{{.shape = grad.shape().copy(), .dtype = grad.dtype(), .omitted = !for_input},
                             {.shape = {grad.shape(-1)}, .dtype = grad.dtype(), .omitted = !for_weight},
                             {.shape = {grad.shape(-1)}, .dtype = grad.dtype(), .omitted = !for_bias}};
        })
        .kernel([](TensorList out, const Tensor& grad, const Tensor& input, const Tensor& weight, double, bool, bool,
                   bool, const Tensor& mean, const Tensor& inverse_deviation) {
          visit_float_or_double(grad.dtype(), [&]<class T>(T) {
            kernels::layer_norm_backward<T>(
                row_count(grad), grad.size(-1),
                {data_or_null<T>(out[0]), data_or_null<T>(out[1]), data_or_null<T>(out[2])}, packed(grad).data<T>(),
                packed(input).data<T>(), packed(mean).data<T>(), packed(inverse_deviation).data<T>(),
                data_or_null<T>(packed(weight)));
          });
        })
        .decomposition([](const Tensor& grad, const Tensor& input, const Tensor& weight, double eps, bool for_input,
                          bool for_weight, bool for_bias) {
          const Standardized x = standardize(input, eps);
          const Tensor g = weight.defined() ? grad * weight : grad;
          Tensors grads(3);
          if (for_input)
            grads[0] = (g - g.mean(-1, true) - x.values * (g * x.values).mean(-1, true)) * x.inverse_deviation;
          if (for_weight) grads[1] = sum_to_size(grad * x.values, grad.shape(-1));
          if (for_bias) grads[2] = sum_to_size(alias(grad), grad.shape(-1));
          return grads;
        })
        .axes([] { return "..._,..._,_,..._->..._,_"; });

const Op layer_norm_op =
    primitive("_layer_norm", "Tensor input, Tensor? weight, Tensor? bias, float eps")
        .shape([](const Tensor& input) {
          TensorMeta statistic{input.shape().copy(), input.dtype()};
          statistic.shape.back() = 1;
          return TensorMetas{{input.shape().copy(), input.dtype()}, statistic, statistic};
        })
        .kernel([](TensorList out, const Tensor& input, const Tensor& weight, const Tensor& bias, double eps) {
          visit_float_or_double(input.dtype(), [&]<class T>(T) {
            kernels::layer_norm<T>(
                row_count(input), input.size(-1), out[0].data<T>(), out[1].data<T>(), out[2].data<T>(),
                packed(input).data<T>(), data_or_null<T>(packed(weight)), data_or_null<T>(packed(bias)), eps);
          });
        })
        .decomposition([](const Tensor& input, const Tensor& weight, const Tensor& bias, double eps) {
          const Standardized x = standardize(input, eps);
          const Tensor scaled = weight.defined() ? x.values * weight : x.values;
          return Tensors{bias.defined() ? scaled + bias : scaled, x.mean.detach(), x.inverse_deviation.detach()};
        })
        .axes([] { return "..._,_->..._"; })
        .differentiable_results(1)
        .joint_pullback({0, 1, 2}, reads(0, 1, result(1), result(2)), [](const Derivation& c) {
          return layer_norm_backward_op.results(
              c.grad(), c.input(0), c.input(1), c.arg<double>(3), c.wants(0), c.wants(1), c.wants(2), c.result(1),
              c.result(2));
        });

const Op layer_norm_composite =
    composite<layer_norm>(
        "layer_norm", "Tensor input, int[] normalized_shape, Tensor? weight=None, Tensor? bias=None, float eps=1e-05")
        .layer();

}  // namespace

Tensor layer_norm(const Tensor& input, ShapeRef normalized_shape, const Tensor& weight, const Tensor& bias,
                  double eps) {
  const int64_t axes = std::ssize(normalized_shape);
  check_floating("layer_norm", input.dtype());
  check(axes > 0 && axes <= input.dim() && input.shape().last(axes) == normalized_shape,
        "layer_norm: an input of shape {} does not end in the normalized_shape {}", input.shape(), normalized_shape);
  const DType compute = compute_dtype(input.dtype());
  const auto prepared = [&](const Tensor& parameter) {
    if (!parameter.defined()) return parameter;
    check(parameter.shape() == normalized_shape, "layer_norm: the weight and bias must have shape {}, got {}",
          normalized_shape, parameter.shape());
    check(compute_dtype(parameter.dtype()) == compute, "layer_norm: the input is {}, but a parameter is {}",
          input.dtype(), parameter.dtype());
    return parameter.flatten().to(compute);
  };
  const Tensor result =
      layer_norm_op(input.flatten(-axes).to(compute), prepared(weight), prepared(bias), eps).to(input.dtype());
  return axes == 1 ? result : result.view(input.shape());
}

}  // namespace pullback
