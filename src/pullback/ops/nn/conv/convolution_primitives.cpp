#include "pullback/ops/nn/conv/convolution_primitives.h"

#include <cstring>

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/ops/nn/support/spatial.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/support/channels_last.h"

namespace pullback::detail {
namespace {

using kernels::ConvolutionTarget;

bool convolves_channels_last(const Tensor& a, const Tensor& b) {
  return a.dim() > 3 && (has_channels_last(a) || has_channels_last(b));
}

constexpr auto kConvolutionShape = [](const Tensor& a, const Tensor& b, ShapeRef shape) {
  return TensorMeta{shape.copy(), a.dtype(), spatial_strides(shape, convolves_channels_last(a, b))};
};

/// Computes `result` from the other two operands, which it first makes dense in the layout of the result.
template <ConvolutionTarget target>
void run_convolution(const Tensor& result, const Tensor& a, const Tensor& b, IntList stride, IntList padding,
                     IntList dilation, int64_t groups, const Tensor& bias) {
  if (result.numel() == 0) return;
  if (a.numel() == 0 || b.numel() == 0) {
    std::memset(result.data_ptr(), 0, result.numel() * item_size(result.dtype()));
    return;
  }
  const Tensor& output = target == ConvolutionTarget::output ? result : a;
  const Tensor& weight = target == ConvolutionTarget::weight ? result : b;
  const Tensor& input = target == ConvolutionTarget::input ? result : target == ConvolutionTarget::output ? a : b;
  const bool channels_last = convolves_channels_last(a, b);
  const Tensor dense_a = packed_spatial(a, channels_last), dense_b = packed_spatial(b, channels_last);
  const kernels::Convolution problem = convolution_problem(
      output.shape().numbers(), input.shape().numbers(), weight.shape().numbers(), channels_last, stride, padding,
      dilation, groups);
  const auto convolve_as = [&]<class T>(T) {
    kernels::convolve<T>(
        problem, target, {result.data<T>(), dense_a.data<T>(), dense_b.data<T>(), data_or_null<T>(packed(bias))});
  };
  if (result.dtype() == DType::int64) return convolve_as(int64_t{});
  visit_float_or_double(result.dtype(), convolve_as);
}

/// Starts the definition of the op that computes `target`. The caller adds its derivative and batching rules.
template <ConvolutionTarget target>
OpBuilder convolution_to(std::string_view name, std::string_view signature) {
  return primitive(name, signature)
      .shape(kConvolutionShape)
      .kernel([](const Tensor& result, const Tensor& a, const Tensor& b, ShapeRef, IntList stride, IntList padding,
                 IntList dilation, int64_t groups) {
        run_convolution<target>(result, a, b, stride, padding, dilation, groups, {});
      })
      .axes([] { return target == ConvolutionTarget::weight ? "b~~~->~~~" : "b~~~,~~~->b~~~"; })
      .forward(Forward::multilinear);
}

/// The gradient of the operand at `position`, from `op` with the settings of the call that is differentiated.
Tensor convolve_back(const Derivation& c, size_t position, const Op& op, const Tensor& a, const Tensor& b) {
  return op(a, b, c.shape(position), c.arg<IntList>(3), c.arg<IntList>(4), c.arg<IntList>(5), c.arg<int64_t>(6));
}

Tensor convolution_input_grad(const Derivation& c) {
  return convolve_back(c, 0, convolution_input_op, c.grad(), c.input(1));
}
Tensor convolution_weight_grad(const Derivation& c) {
  return convolve_back(c, 1, convolution_weight_op, c.grad(), c.input(0));
}

/// The batching rule: each sample of `vmap` becomes extra groups. The template parameters give the axis that holds the
/// groups in each operand and in the result.
template <int64_t First, int64_t Second, int64_t Result>
Tensors convolve_as_groups(const BatchedCall& b) {
  const Args args = b.call.args;
  const auto merged = [](const Tensor& tensor, int64_t axis) {
    return movedim(tensor, 0, axis).flatten(axis, axis + 1);
  };
  Shape shape = args[2].as<ShapeRef>().copy();
  const SymInt channels = shape[Result];
  shape[Result] *= b.size;
  const Tensor whole = b.call.op(merged(b.call.input(0), First), merged(b.call.input(1), Second), shape, args[3],
                                 args[4], args[5], args[6].as<int64_t>() * std::max<int64_t>(b.size.value(), 1));
  return {movedim(unflatten(whole, Result, {b.size, channels}), Result, 0)};
}

}  // namespace

kernels::Convolution convolution_problem(IntList output, IntList input, IntList weight, bool channels_last,
                                         IntList stride, IntList padding, IntList dilation, int64_t groups) {
  kernels::Convolution p{input[0], groups, weight[1], weight[0] / groups, channels_last, std::ssize(input) - 2};
  for (int64_t i = 0; i < p.rank; ++i)
    p.axes[p.axes.size() - p.rank + i] = {
        input[2 + i], output[2 + i], weight[2 + i], stride[i], padding[i], dilation[i]};
  return p;
}

const Op convolution_op =
    convolution_to<ConvolutionTarget::output>(
        "_convolution",
        "Tensor input, Tensor weight, Shape size, int[] stride, int[] padding, int[] dilation, int groups")
        .form(KernelForm::convolution)
        .pullback(0, reads(1), convolution_input_grad)
        .pullback(1, reads(0), convolution_weight_grad)
        .batching(convolve_as_groups<1, 0, 1>);

const Op biased_convolution_op =
    primitive("_biased_convolution",
              "Tensor input, Tensor weight, Shape size, int[] stride, int[] padding, int[] dilation, int groups, "
              "Tensor bias")
        .when([](const Tensor& input) { return input.sym_numel() != 0; })
        .form(KernelForm::convolution)
        .shape(kConvolutionShape)
        .axes([] { return "b~~~,~~~->b~~~"; })
        .kernel([](const Tensor& output, const Tensor& input, const Tensor& weight, ShapeRef, IntList stride,
                   IntList padding, IntList dilation, int64_t groups, const Tensor& bias) {
          run_convolution<ConvolutionTarget::output>(output, input, weight, stride, padding, dilation, groups, bias);
        })
        .decomposition([](const Tensor& input, const Tensor& weight, ShapeRef shape, IntList stride, IntList padding,
                          IntList dilation, int64_t groups, const Tensor& bias) {
          return convolution_op(input, weight, shape, stride, padding, dilation, groups) +
                 along_channels(bias, input.dim());
        })
        .pullback(0, reads(1), convolution_input_grad)
        .pullback(1, reads(0), convolution_weight_grad)
        .pullback(7, reads(), [](const Derivation& c) { return c.grad().sum(axes_beside_channels(c.grad().dim())); });

const Op convolution_input_op =
    convolution_to<ConvolutionTarget::input>(
        "_convolution_input",
        "Tensor output, Tensor weight, Shape size, int[] stride, int[] padding, int[] dilation, int groups")
        .pullback(0, reads(1), [](auto& c) { return convolve_back(c, 0, convolution_op, c.grad(), c.input(1)); })
        .pullback(1, reads(0), [](auto& c) { return convolve_back(c, 1, convolution_weight_op, c.input(0), c.grad()); })
        .batching(convolve_as_groups<1, 0, 1>);

const Op convolution_weight_op =
    convolution_to<ConvolutionTarget::weight>(
        "_convolution_weight",
        "Tensor output, Tensor input, Shape size, int[] stride, int[] padding, int[] dilation, int groups")
        .pullback(0, reads(1), [](auto& c) { return convolve_back(c, 0, convolution_op, c.input(1), c.grad()); })
        .pullback(1, reads(0), [](auto& c) { return convolve_back(c, 1, convolution_input_op, c.input(0), c.grad()); })
        .batching(convolve_as_groups<1, 1, 0>);

}  // namespace pullback::detail
