#include "pullback/ops/shape/pad.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/creation/input_format.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/rounding.h"
#include "pullback/ops/shape/slice.h"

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

const Op pad_composites[] = {
    composite<constant_pad>("constant_pad_nd", "Tensor input, int[] pad, Scalar value=0"),
    composite<pad>("pad", "Tensor input, int[] pad, str mode='constant', Scalar? value=None").layer(),
};

}  // namespace

Tensor constant_pad(const Tensor& input, ShapeRef widths, Scalar value) {
  check(widths.size() % 2 == 0 && std::ssize(widths) <= 2 * input.dim(),
        "pad: widths {} do not fit a tensor of shape {}", widths, input.shape());
  Tensor padded = widths.empty() ? input.clone() : input;
  for (size_t pair = 0; pair < widths.size() / 2; ++pair) {
    const auto axis = static_cast<int64_t>(input.dim() - 1 - pair);
    const SymInt before = widths[2 * pair], after = widths[2 * pair + 1];
    const SymInt cut = std::max<SymInt>(-before, 0), start = std::max<SymInt>(before, 0);
    const SymInt length = padded.shape(axis) - cut + std::min<SymInt>(after, 0);
    check(length >= 0, "pad: widths {} cut more than there is of shape {}", widths, input.shape());
    const Tensor kept = padded.narrow(axis, cut, length);
    Shape shape = padded.shape().copy();
    shape[axis] += before + after;
    padded = slice_scatter(full({}, value, input.options()).expand(shape), kept, axis, start, start + length);
  }
  return in_format_of(input, padded);
}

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
  return mode == "circular" ? result : in_format_of(input, result);
}

}  // namespace pullback
