#include "pullback/ops/pooling.h"

#include "pullback/core/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/composing.h"
#include "pullback/ops/gather.h"
#include "pullback/ops/pooling_primitives.h"
#include "pullback/ops/pooling_support.h"
#include "pullback/ops/reshape.h"
#include "pullback/ops/spatial.h"

namespace pullback {
namespace {

using namespace detail;

/// A checked input as the primitives take it. One spatial axis is a width under a height of 1.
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

ValuesAndIndices pool_maxima(const PoolInput& in, IntList kernel_size, const MaxPoolOptions& options) {
  const Ints kernel = in.setting(kernel_size, 1, "kernel_size"), stride = in.stride(options.stride, kernel_size);
  const Ints padding = in.setting(options.padding, 0, "padding"),
             dilation = in.setting(options.dilation, 1, "dilation");
  const Shape size = in.count_windows(kernel, stride, padding, dilation, options.ceil_mode);
  const Tensor indices = max_pool_indices_op(in.planes.detach(), size, kernel, stride, padding, dilation);
  const detail::TrustedIndices in_range;
  const Tensor values = gather(in.planes.flatten(-3, -2), -2, indices.flatten(-3, -2));
  return {in.restored(values.view(indices.shape())), in.restored(indices)};
}

Tensor pool_averages(const PoolInput& in, IntList kernel_size, const AvgPoolOptions& options) {
  check(options.divisor != 0, "avg_pool: the divisor must not be 0");
  const Ints kernel = in.setting(kernel_size, 1, "kernel_size"), stride = in.stride(options.stride, kernel_size);
  const Ints padding = in.setting(options.padding, 0, "padding");
  return in.averaged(in.count_windows(kernel, stride, padding, {1, 1}, options.ceil_mode), kernel, stride, padding,
                     options.count_include_pad, options.divisor.value_or(0));
}

const Op pooling_composites[] = {
    composite<max_pool_by_name<max_pool1d_with_indices>>("max_pool1d_with_indices", kMaxPoolSignature).layer(),
    composite<max_pool_by_name<max_pool2d_with_indices>>("max_pool2d_with_indices", kMaxPoolSignature).layer(),
    composite(
        "avg_pool1d",
        "Tensor input, int[] kernel_size, int[]? stride=None, int[]? padding=None, bool ceil_mode=False, "
        "bool count_include_pad=True",
        [](const Tensor& input, IntList kernel, IntList stride, IntList padding, bool ceil_mode, bool counts_padding) {
          return avg_pool1d(input, kernel, {owned(stride), owned(padding), ceil_mode, counts_padding});
        })
        .layer(),
    composite<avg_pool_by_name<avg_pool2d>>("avg_pool2d", kAvgPoolSignature).layer(),
    composite<adaptive_avg_pool1d>("adaptive_avg_pool1d", "Tensor input, int[] output_size").layer(),
    composite<adaptive_avg_pool2d>("adaptive_avg_pool2d", "Tensor input, int[] output_size").layer(),
};

}  // namespace

ValuesAndIndices max_pool1d_with_indices(const Tensor& input, IntList kernel, const MaxPoolOptions& options) {
  return pool_maxima({"max_pool1d", 1, input}, kernel, options);
}
ValuesAndIndices max_pool2d_with_indices(const Tensor& input, IntList kernel, const MaxPoolOptions& options) {
  return pool_maxima({"max_pool2d", 2, input}, kernel, options);
}

Tensor avg_pool1d(const Tensor& input, IntList kernel, const AvgPoolOptions& options) {
  return pool_averages({"avg_pool1d", 1, input}, kernel, options);
}
Tensor avg_pool2d(const Tensor& input, IntList kernel, const AvgPoolOptions& options) {
  return pool_averages({"avg_pool2d", 2, input}, kernel, options);
}

Tensor adaptive_avg_pool1d(const Tensor& input, IntList size) {
  const PoolInput in("adaptive_avg_pool1d", 1, input);
  check(size.size() == 1, "adaptive_avg_pool1d: output_size must be one number, got {}", ShapeRef(size));
  const int64_t width = in.setting(size, 0, "output_size")[1];
  return width == 1 ? input.mean(-1, true) : in.averaged({1, width});
}

Tensor adaptive_avg_pool2d(const Tensor& input, IntList size) {
  const PoolInput in("adaptive_avg_pool2d", 2, input);
  const Ints both = in.setting(size, 0, "output_size");
  return both[0] == 1 && both[1] == 1 ? input.mean({-2, -1}, true) : in.averaged(IntList(both));
}

}  // namespace pullback
