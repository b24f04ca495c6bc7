// What max pooling and average pooling share.
#pragma once

#include <string_view>

#include "pullback/ops/nn/pool/pool_primitives.h"
#include "pullback/ops/nn/support/spatial.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/support/channels_last.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback::detail {

/// Requires [channels, positions...] with 1 to 3 `axes` of positions, or a batch of those. Only a batch may be empty.
void check_pooled_axes(const Tensor& input, int64_t axes, std::string_view op);

/// An input that has been checked and reshaped for the primitives. With one spatial axis, it gets a height of 1.
class PoolInput {
 public:
  PoolInput(std::string_view op, int64_t axes, const Tensor& input)
      : op_(op), axes_(axes), channels_last_(input.dim() == 4 && has_channels_last(input)) {
    check_pooled_axes(input, axes, op);
    planes = channels_last_ ? movedim(input, 1, -1) : (axes == 1 ? input.unsqueeze(-2) : input).unsqueeze(-1);
  }

  /// A setting for the height and the width. Each is small enough that the product of two fits int64.
  Ints setting(IntList values, int64_t least, std::string_view name) const {
    Ints both = for_each_spatial_axis(values, axes_, least, op_, name);
    check(std::ranges::max(both) <= INT32_MAX, "{}: {} must be below 2^31, got {}", op_, name, ShapeRef(values));
    if (axes_ == 1) both.insert(both.begin(), least);
    return both;
  }

  /// The same for the stride, which is the kernel's size if there is none.
  Ints stride(IntList values, IntList kernel) const { return setting(values.empty() ? kernel : values, 1, "stride"); }

  Shape count_windows(IntList kernel, IntList stride, IntList padding, IntList dilation, bool ceil_mode) const {
    Shape counts;
    for (int64_t i = 0; i < 2; ++i) {
      check(padding[i] <= kernel[i] / 2, "{}: the padding must be at most half the kernel's size, got {} and {}", op_,
            padding[i], kernel[i]);
      const SymInt size = planes.shape(i - 3), span = SymInt(kernel[i] - 1) * dilation[i] + 1;
      const SymInt room = size + 2 * padding[i] - span + (ceil_mode ? stride[i] - 1 : 0);
      check(room >= 0, "{}: a window spans {} positions, but the input has only {} and a padding of {}", op_, span,
            size, padding[i]);
      const SymInt last = room / stride[i];
      counts.push_back(ceil_mode && last * stride[i] >= size + padding[i] ? last : last + 1);
      // Only a dilated window can step from the padding on one side to that on the other.
      if (size >= dilation[i]) continue;
      for (int64_t k = 0; k < counts[i] && k * stride[i] < padding[i]; ++k) {
        check(((k * stride[i] - padding[i]) % dilation[i] + dilation[i]) % dilation[i] < size,
              "{}: with a dilation of {} over {} positions, a window holds only padding", op_, dilation[i], size);
      }
    }
    return counts;
  }

  /// A primitive's result with the caller's axes.
  Tensor restored(const Tensor& pooled) const {
    if (channels_last_) return movedim(pooled, -1, 1);
    return axes_ == 1 ? pooled.squeeze(-1).squeeze(-2) : pooled.squeeze(-1);
  }

  Tensor averaged(ShapeRef size, IntList kernel = {}, IntList stride = {}, IntList padding = {},
                  bool counts_padding = false, int64_t divisor = 0) const {
    const auto average = [&](const Tensor& wide) {
      return avg_pool_op(wide, size, kernel, stride, padding, counts_padding, divisor, false);
    };
    return restored(planes.dtype() == DType::int64 ? average(planes) : in_full_precision(op_, planes, average));
  }

  Tensor planes;

 private:
  std::string_view op_;
  int64_t axes_;
  bool channels_last_;
};

/// A volume is pooled in two passes: over each plane, and then through the planes.
struct VolumeSetting {
  VolumeSetting(IntList values, int64_t least, std::string_view name) {
    const Ints all = for_each_spatial_axis(values, 3, least, "pool3d", name);
    plane = {all[1], all[2]};
    depth = {all[0], least};
  }
  Ints plane, depth;
};

/// [..., channels * depth, height, width] to [..., channels, depth, height * width].
Tensor stacked_planes(const Tensor& planes, const Tensor& volume);

}  // namespace pullback::detail
