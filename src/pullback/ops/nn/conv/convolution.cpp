#include "pullback/ops/nn/conv/convolution.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/nn/conv/convolution_primitives.h"
#include "pullback/ops/nn/support/spatial.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/complex.h"
#include "pullback/ops/support/autocast.h"

namespace pullback {
namespace {

using namespace detail;

/// Checked operands as the primitives take them: with a batch axis, and in the dtype to compute in.
class ConvOperands {
 public:
  ConvOperands(std::string_view op, int64_t axes, const Tensor& x, const Tensor& w, const Tensor& b, int64_t groups,
               bool transposed)
      : dtype_(x.dtype()), batched_(x.dim() == axes + 2) {
    check(batched_ || x.dim() == axes + 1, "{}: expected a {}-D (unbatched) or {}-D (batched) input, got shape {}", op,
          axes + 1, axes + 2, x.shape());
    check(w.dim() == axes + 2 && !w.shape().from(2).contains(0),
          "{}: expected a {}-D weight with at least one tap, got shape {}", op, axes + 2, w.shape());
    check(groups > 0 && w.shape(0) > 0 && w.shape(0) % groups == 0,
          "{}: cannot split a weight of shape {} into {} groups along its first axis", op, w.shape(), groups);
    const SymInt inputs = transposed ? w.shape(0) : w.shape(1) * groups;
    outputs = transposed ? w.shape(1) * groups : w.shape(0);
    check(x.shape(-axes - 1) == inputs,
          "{}: with groups={} and a weight of shape {}, expected the input {} to have {} channels", op, groups,
          w.shape(), x.shape(), inputs);
    check(!x.shape().last(axes).contains(0), "{}: the input {} has an empty spatial axis", op, x.shape());
    if (b.defined()) check(b.shape() == outputs, "{}: the bias must have shape [{}], got {}", op, outputs, b.shape());
    for (const Tensor* other : {&w, &b}) {
      if (other->defined())
        check(other->dtype() == dtype_, "{}: all operands must have the same dtype, got {} and {}", op, dtype_,
              other->dtype());
    }
    check<NotImplementedError>(dtype_ != DType::boolean, "{}: not implemented for {}", op, dtype_);
    const DType compute = is_inexact(dtype_) ? compute_dtype(dtype_) : DType::int64;
    input = (batched_ ? x : x.unsqueeze(0)).to(compute);
    weight = w.to(compute);
    if (b.defined()) bias = b.to(compute);
  }

  /// A primitive's result in the caller's dtype and rank.
  Tensor restored(const Tensor& result) const { return (batched_ ? result : result.squeeze(0)).to(dtype_); }

  /// The result for complex operands, from four calls of a primitive without a bias.
  template <class... Settings>
  Tensor complex_result(const Op& op, const Settings&... settings) const {
    const Tensor result =
        bilinear_by_parts(input, weight, [&](const Tensor& x, const Tensor& w) { return op(x, w, settings...); });
    return restored(bias.defined() ? result + along_channels(bias, result.dim()) : result);
  }

  Tensor input;
  Tensor weight;
  Tensor bias;
  SymInt outputs;

 private:
  DType dtype_;
  bool batched_;
};

template <int64_t Axes>
Tensor convolve(const Tensor& input, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  if (is_autocasting()) return in_half(convolve<Axes>, input, weight, bias, options);
  constexpr std::string_view kName = std::array{"conv1d", "conv2d", "conv3d"}[Axes - 1];
  const ConvOperands in(kName, Axes, input, weight, bias, options.groups, false);
  const Ints stride = for_each_spatial_axis(options.stride, Axes, 1, kName, "stride");
  const Ints dilation = for_each_spatial_axis(options.dilation, Axes, 1, kName, "dilation");
  Ints padding = for_each_spatial_axis(options.padding, Axes, 0, kName, "padding");
  Shape shape = {in.input.shape(0), in.outputs};
  for (int64_t i = 0; i < Axes; ++i) {
    const SymInt size = in.input.shape(2 + i), span = (weight.shape(2 + i) - 1) * dilation[i] + 1;
    if (options.same) {
      check(stride[i] == 1, "{}: padding='same' is not supported for strided convolutions", kName);
      padding[i] = (span.value() - 1) / 2;
      shape.push_back(size);
    } else {
      const SymInt padded = size + SymInt(padding[i]) * 2;
      check(padded >= span, "{}: the kernel spans {} positions, but the input {} has only {} with its padding", kName,
            span, input.shape(), padded);
      shape.push_back((padded - span) / stride[i] + 1);
    }
  }
  if (input.is_complex()) return in.complex_result(convolution_op, shape, stride, padding, dilation, options.groups);
  return in.restored(
      bias.defined()
          ? biased_convolution_op(in.input, in.weight, shape, stride, padding, dilation, options.groups, in.bias)
          : convolution_op(in.input, in.weight, shape, stride, padding, dilation, options.groups));
}

template <int64_t Axes>
Tensor convolve_transposed(const Tensor& input, const Tensor& weight, const Tensor& bias,
                           const ConvTransposeOptions& options) {
  if (is_autocasting()) return in_half(convolve_transposed<Axes>, input, weight, bias, options);
  constexpr std::string_view kName = std::array{"conv_transpose1d", "conv_transpose2d", "conv_transpose3d"}[Axes - 1];
  const ConvOperands in(kName, Axes, input, weight, bias, options.groups, true);
  const Ints stride = for_each_spatial_axis(options.stride, Axes, 1, kName, "stride");
  const Ints dilation = for_each_spatial_axis(options.dilation, Axes, 1, kName, "dilation");
  const Ints padding = for_each_spatial_axis(options.padding, Axes, 0, kName, "padding");
  const Ints extra = for_each_spatial_axis(options.output_padding, Axes, 0, kName, "output_padding");
  Shape shape = {in.input.shape(0), in.outputs};
  for (int64_t i = 0; i < Axes; ++i) {
    check(extra[i] < std::max(stride[i], dilation[i]),
          "{}: output_padding must be smaller than either stride or dilation, got {}, {} and {}", kName, extra[i],
          stride[i], dilation[i]);
    const SymInt reach = (in.input.shape(2 + i) - 1) * stride[i] + (weight.shape(2 + i) - 1) * dilation[i] + 1;
    shape.push_back(reach + extra[i] - SymInt(padding[i]) * 2);
    check(shape.back() > 0, "{}: a padding of {} leaves no output for the input {}", kName, padding[i], input.shape());
  }
  if (input.is_complex())
    return in.complex_result(convolution_input_op, shape, stride, padding, dilation, options.groups);
  const Tensor result = convolution_input_op(in.input, in.weight, shape, stride, padding, dilation, options.groups);
  return in.restored(bias.defined() ? result + along_channels(in.bias, Axes + 2) : result);
}

template <int64_t Axes>
Tensor conv_by_name(const Tensor& input, const Tensor& weight, const Tensor& bias, IntList stride, IntList padding,
                    IntList dilation, int64_t groups) {
  return convolve<Axes>(input, weight, bias, {owned(stride), owned(padding), owned(dilation), groups});
}

template <int64_t Axes>
Tensor conv_with_named_padding(const Tensor& input, const Tensor& weight, const Tensor& bias, IntList stride,
                               std::string_view padding, IntList dilation, int64_t groups) {
  check(padding == "same" || padding == "valid", "conv{}d: padding must be 'same', 'valid' or numbers, got '{}'", Axes,
        padding);
  return convolve<Axes>(input, weight, bias, {owned(stride), {0}, owned(dilation), groups, padding == "same"});
}

template <int64_t Axes>
Tensor conv_transpose_by_name(const Tensor& input, const Tensor& weight, const Tensor& bias, IntList stride,
                              IntList padding, IntList output_padding, int64_t groups, IntList dilation) {
  return convolve_transposed<Axes>(
      input, weight, bias, {owned(stride), owned(padding), owned(output_padding), owned(dilation), groups});
}

constexpr std::string_view kConvSignature =
    "Tensor input, Tensor weight, Tensor? bias=None, int[]? stride=None, int[]? padding=None, int[]? dilation=None, "
    "int groups=1";
constexpr std::string_view kNamedPaddingSignature =
    "Tensor input, Tensor weight, Tensor? bias=None, int[]? stride=None, str padding='valid', int[]? dilation=None, "
    "int groups=1";
constexpr std::string_view kConvTransposeSignature =
    "Tensor input, Tensor weight, Tensor? bias=None, int[]? stride=None, int[]? padding=None, "
    "int[]? output_padding=None, int groups=1, int[]? dilation=None";

const Op convolution_composites[] = {
    composite<conv_by_name<1>>("conv1d", kConvSignature).layer(),
    composite<conv_by_name<2>>("conv2d", kConvSignature).layer(),
    composite<conv_by_name<3>>("conv3d", kConvSignature).layer(),
    composite<conv_with_named_padding<1>>("conv1d", kNamedPaddingSignature).layer(),
    composite<conv_with_named_padding<2>>("conv2d", kNamedPaddingSignature).layer(),
    composite<conv_with_named_padding<3>>("conv3d", kNamedPaddingSignature).layer(),
    composite<conv_transpose_by_name<1>>("conv_transpose1d", kConvTransposeSignature).layer(),
    composite<conv_transpose_by_name<2>>("conv_transpose2d", kConvTransposeSignature).layer(),
    composite<conv_transpose_by_name<3>>("conv_transpose3d", kConvTransposeSignature).layer(),
};

}  // namespace

Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  return convolve<1>(input, weight, bias, options);
}
Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  return convolve<2>(input, weight, bias, options);
}
Tensor conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  return convolve<3>(input, weight, bias, options);
}

Tensor conv_transpose1d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return convolve_transposed<1>(input, weight, bias, options);
}
Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return convolve_transposed<2>(input, weight, bias, options);
}
Tensor conv_transpose3d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return convolve_transposed<3>(input, weight, bias, options);
}

}  // namespace pullback
