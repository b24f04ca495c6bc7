#include "pullback/ops/nn/conv/im2col.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/nn/support/spatial.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/shape/pad.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/support/axes.h"

namespace pullback {
namespace {

using namespace detail;

/// The windows of an image of `size`, as positions in the flattened padded image.
struct ImageWindows {
  ImageWindows(std::string_view op, const Tensor& prototype, ShapeRef size, IntList kernel, IntList dilation,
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
      along.push_back(positions_for(prototype, taps[i]).unsqueeze(1) * gaps[i] +
                      positions_for(prototype, room / steps[i] + 1) * steps[i]);
    }
    positions = ((along[0] * padded[1]).unsqueeze(1).unsqueeze(3) + along[1].unsqueeze(1)).flatten(2).flatten(0, 1);
  }

  Ints margins;
  Shape padded;
  Tensor positions;  ///< [taps, windows]
};

const Op im2col_composites[] = {
    composite<im2col>(
        "im2col", "Tensor input, int[] kernel_size, int[]? dilation=None, int[]? padding=None, int[]? stride=None")
        .layer(),
    composite<col2im>("col2im",
                      "Tensor input, int[] output_size, int[] kernel_size, int[]? dilation=None, int[]? padding=None, "
                      "int[]? stride=None")
        .layer(),
};

}  // namespace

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
