#include "pullback/ops/image_layout.h"

#include "pullback/core/op_builder.h"
#include "pullback/ops/composing.h"
#include "pullback/ops/ops.h"
#include "pullback/ops/spatial.h"

namespace pullback {
namespace {

using namespace detail;

Tensor padded_from_itself(const Tensor& input, int64_t axis, SymInt before, SymInt after, std::string_view mode) {
  const SymInt size = input.shape(axis), length = size + before + after, widest = std::max(before, after);
  const bool wraps = mode == "circular";
  check(size > 0 && length >= (wraps ? 0 : 1) && (mode == "replicate" || widest < size + (wraps ? 1 : 0)),
        "pad: cannot pad axis {} of shape {} by ({}, {}) in mode '{}'", axis, input.shape(), before, after, mode);
  const Tensor places = positions_for(input, length);
  if (mode == "replicate") return index_select(input, axis, clamp(places - before, 0, size - 1));
  if (!wraps) return index_select(input, axis, (size - 1) - abs(abs(places - before) - (size - 1)));
  // What is cropped takes no part in the wrapping.
  const SymInt first = std::max(-before, SymInt(0)), kept = size - first + std::min(after, SymInt(0));
  check(kept > 0 || length == 0, "pad: ({}, {}) crops all of axis {} of shape {}", before, after, axis, input.shape());
  return index_select(input, axis, first + remainder(places - (before + first), std::max(kept, SymInt(1))));
}

/// The windows of an image of `size`, as positions in the flattened padded image.
struct ImageWindows {
  ImageWindows(std::string_view op, const Tensor& model, ShapeRef size, IntList kernel, IntList dilation,
               IntList padding, IntList stride)
      : margins(for_each_spatial_axis(padding, 2, 0, op, "padding")) {
    const Ints taps = for_each_spatial_axis(kernel, 2, 1, op, "kernel_size"),
               gaps = for_each_spatial_axis(dilation, 2, 1, op, "dilation"),
               steps = for_each_spatial_axis(stride, 2, 1, op, "stride");
    Tensors along;
    for (size_t i = 0; i < 2; ++i) {
      padded.push_back(size[i] + SymInt(2) * margins[i]);
      const SymInt room = padded[i] - SymInt(taps[i] - 1) * gaps[i] - 1;
      check(room >= 0, "{}: the kernel {} does not fit an image of {}", op, ShapeRef(kernel), size);
      along.push_back(
          positions_for(model, taps[i]).unsqueeze(1) * gaps[i] + positions_for(model, room / steps[i] + 1) * steps[i]);
    }
    positions = ((along[0] * padded[1]).unsqueeze(1).unsqueeze(3) + along[1].unsqueeze(1)).flatten(2).flatten(0, 1);
  }

  Ints margins;
  Shape padded;
  Tensor positions;  ///< [taps, windows]
};

/// Splits the last three axes into `parts`, permutes those, and merges them into `merged`.
Tensor regrouped_pixels(const Tensor& input, ShapeRef parts, IntList order, ShapeRef merged) {
  const int64_t leading = input.dim() - 3;
  Ints axes;
  for (int64_t axis = 0; axis < leading; ++axis) axes.push_back(axis);
  for (const int64_t axis : order) axes.push_back(leading + axis);
  return clone(input.reshape(leading_sizes_and(input, leading, parts)).permute(axes), MemoryFormat::contiguous)
      .view(leading_sizes_and(input, leading, merged));
}

const Op image_layout_composites[] = {
    composite<pad>("pad", "Tensor input, int[] pad, str mode='constant', Scalar? value=None").layer(),
    composite<pixel_shuffle>("pixel_shuffle", "Tensor input, int upscale_factor").layer(),
    composite<pixel_unshuffle>("pixel_unshuffle", "Tensor input, int downscale_factor").layer(),
    composite<channel_shuffle>("channel_shuffle", "Tensor input, int groups").layer(),
    composite<im2col>(
        "im2col", "Tensor input, int[] kernel_size, int[]? dilation=None, int[]? padding=None, int[]? stride=None")
        .layer(),
    composite<col2im>("col2im",
                      "Tensor input, int[] output_size, int[] kernel_size, int[]? dilation=None, int[]? padding=None, "
                      "int[]? stride=None")
        .layer(),
};

}  // namespace

Tensor pad(const Tensor& input, ShapeRef widths, std::string_view mode, std::optional<Scalar> value) {
  if (mode == "constant") return constant_pad(input, widths, value.value_or(0));
  check<NotImplementedError>(
      mode == "reflect" || mode == "replicate" || mode == "circular", "pad: unknown mode '{}'", mode);
  check(!value || value->to<double>() == 0, "pad: mode '{}' takes no value", mode);
  const int64_t axes = std::ssize(widths) / 2;
  check<NotImplementedError>(
      widths.size() % 2 == 0 && axes > 0 && (input.dim() == axes + 1 || input.dim() == axes + 2),
      "pad: mode '{}' pads all axes but the batch and the channels, so {} does not fit shape {}", mode, widths,
      input.shape());
  Tensor result = input;
  for (int64_t i = 0; i < axes; ++i)
    result = padded_from_itself(result, -1 - i, widths[2 * i], widths[2 * i + 1], mode);
  return result;
}

Tensor pixel_shuffle(const Tensor& input, int64_t factor) {
  check(input.dim() >= 3 && factor > 0 && input.shape(-3) % (SymInt(factor) * factor) == 0,
        "pixel_shuffle: the channels of shape {} must be divisible by the square of a positive factor, got {}",
        input.shape(), factor);
  const SymInt channels = input.shape(-3) / (factor * factor), height = input.shape(-2), width = input.shape(-1);
  return regrouped_pixels(
      input, {channels, factor, factor, height, width}, {0, 3, 1, 4, 2}, {channels, height * factor, width * factor});
}

Tensor pixel_unshuffle(const Tensor& input, int64_t factor) {
  check(input.dim() >= 3 && factor > 0 && input.shape(-2) % factor == 0 && input.shape(-1) % factor == 0,
        "pixel_unshuffle: the height and width of shape {} must be divisible by a positive factor, got {}",
        input.shape(), factor);
  const SymInt channels = input.shape(-3), height = input.shape(-2) / factor, width = input.shape(-1) / factor;
  return regrouped_pixels(
      input, {channels, height, factor, width, factor}, {0, 2, 4, 1, 3}, {channels * factor * factor, height, width});
}

Tensor channel_shuffle(const Tensor& input, int64_t groups) {
  check(input.dim() > 2 && groups > 0 && input.shape(1) % groups == 0,
        "channel_shuffle: cannot split the channels of [batch, channels, positions...] = {} into {} groups",
        input.shape(), groups);
  return clone(unflatten(input, 1, {groups, input.shape(1) / groups}).transpose(1, 2), MemoryFormat::contiguous)
      .flatten(1, 2);
}

Tensor im2col(const Tensor& input, IntList kernel, IntList dilation, IntList padding, IntList stride) {
  check((input.dim() == 3 || input.dim() == 4) && !input.shape().last(3).contains(0),
        "unfold: expected a 3-D or 4-D input in which only the batch may be empty, got shape {}", input.shape());
  const ImageWindows windows("unfold", input, input.shape().last(2), kernel, dilation, padding, stride);
  const Ints& margins = windows.margins;
  const Tensor image = constant_pad(input, {margins[1], margins[1], margins[0], margins[0]}).flatten(-2);
  return unflatten(index_select(image, -1, windows.positions.flatten()), -1, windows.positions.shape()).flatten(-3, -2);
}

Tensor col2im(const Tensor& columns, IntList size, IntList kernel, IntList dilation, IntList padding, IntList stride) {
  const ImageWindows windows("fold", columns, IntList(for_each_spatial_axis(size, 2, 1, "fold", "output_size")), kernel,
                             dilation, padding, stride);
  const SymInt taps = windows.positions.shape(0), count = windows.positions.shape(1);
  check((columns.dim() == 2 || columns.dim() == 3) && columns.shape(-2) % taps == 0 && columns.shape(-1) == count,
        "fold: expected [batch, channels * {}, {}], got shape {}", taps, count, columns.shape());
  const Tensor values = unflatten(columns, -2, {columns.shape(-2) / taps, taps}).flatten(-2);
  const Tensor blank = new_zeros(values, leading_sizes_and(values, values.dim() - 1, element_count(windows.padded)));
  const Tensor image = unflatten(index_add(blank, -1, windows.positions.flatten(), values), -1, windows.padded);
  const Ints& margins = windows.margins;
  return constant_pad(image, {-margins[1], -margins[1], -margins[0], -margins[0]});
}

}  // namespace pullback
