#include "pullback/ops/nn/pool/pool_primitives.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/pooling/pooling.h"

namespace pullback::detail {
namespace {

TensorMeta pooled_meta(const Tensor& input, ShapeRef size, DType dtype) {
  Shape shape = input.shape().copy();
  std::ranges::copy(size, shape.end() - 3);
  return {std::move(shape), dtype};
}

kernels::PoolAxis sliding_windows(int64_t size, int64_t count, int64_t kernel, int64_t stride, int64_t padding,
                                  int64_t dilation, bool counts_padding) {
  kernels::PoolAxis axis{size, dilation, {}};
  for (int64_t i = 0; i < count; ++i) {
    const int64_t start = i * stride - padding, stop = start + (kernel - 1) * dilation + 1;
    const int64_t begin = start >= 0 ? start : (start % dilation + dilation) % dilation, end = std::min(stop, size);
    axis.windows.push_back({begin, end, counts_padding ? std::min(stop, size + padding) - start : end - begin});
  }
  return axis;
}

kernels::PoolAxis adaptive_windows(int64_t size, int64_t count) {
  kernels::PoolAxis axis{size, 1, {}};
  for (int64_t i = 0; i < count; ++i) {
    const int64_t begin = i * size / count, end = ((i + 1) * size + count - 1) / count;
    axis.windows.push_back({begin, end, end - begin});
  }
  return axis;
}

/// `windows(0 or 1, size, count)` describes the height or the width.
template <class Windows>
kernels::Pooling pooling_problem(const Tensor& whole, const Tensor& pooled, const Windows& windows) {
  return {element_count(whole.shape().first(whole.dim() - 3)).value(), windows(0, whole.size(-3), pooled.size(-3)),
          windows(1, whole.size(-2), pooled.size(-2)), whole.size(-1)};
}

}  // namespace

const Op max_pool_indices_op =
    primitive(
        "_max_pool_indices", "Tensor input, int[] size, int[] kernel, int[] stride, int[] padding, int[] dilation")
        .shape([](const Tensor& input, ShapeRef size) { return pooled_meta(input, size, DType::int64); })
        .kernel([](const Tensor& out, const Tensor& input, ShapeRef, IntList kernel, IntList stride, IntList padding,
                   IntList dilation) {
          const kernels::Pooling pooling = pooling_problem(input, out, [&](size_t i, int64_t size, int64_t count) {
            return sliding_windows(size, count, kernel[i], stride[i], padding[i], dilation[i], false);
          });
          const auto locate = [&]<class T>(T) {
            kernels::locate_maxima<T>(pooling, out.data<int64_t>(), packed(input, dtype_of<T>).template data<T>());
          };
          if (input.is_floating_point()) {
            visit_float_or_double(input.dtype(), locate);
          } else if (holds_values_of(DType::uint8, input.dtype())) {
            locate(uint8_t{});
          } else if (holds_values_of(DType::int32, input.dtype())) {
            locate(int32_t{});
          } else if (input.dtype() == DType::uint64) {
            locate(uint64_t{});
          } else {
            locate(int64_t{});
          }
        })
        .axes([] { return "...__c->...__c"; })
        .batching(Batching::leading);

const Op avg_pool_op =
    primitive("_avg_pool",
              "Tensor input, int[] size, int[] kernel, int[] stride, int[] padding, bool count_include_pad, "
              "int divisor, bool transposed")
        .shape([](const Tensor& input, ShapeRef size) { return pooled_meta(input, size, input.dtype()); })
        .kernel([](const Tensor& out, const Tensor& input, ShapeRef, IntList kernel, IntList stride, IntList padding,
                   bool counts_padding, int64_t divisor, bool transposed) {
          const auto windows = [&](size_t i, int64_t size, int64_t count) {
            if (kernel.empty()) return adaptive_windows(size, count);
            kernels::PoolAxis axis = sliding_windows(size, count, kernel[i], stride[i], padding[i], 1, counts_padding);
            if (divisor != 0) {
              for (kernels::PoolWindow& window : axis.windows) window.divisor = i == 0 ? divisor : 1;
            }
            return axis;
          };
          if (input.dtype() == DType::int64) {
            return kernels::average_windows(
                pooling_problem(input, out, windows), out.data<int64_t>(), packed(input).data<const int64_t>());
          }
          visit_float_or_double(input.dtype(), [&]<class T>(T) {
            if (transposed) {
              kernels::spread_over_windows<T>(
                  pooling_problem(out, input, windows), out.data<T>(), packed(input).data<T>());
            } else {
              kernels::average_windows<T>(pooling_problem(input, out, windows), out.data<T>(), packed(input).data<T>());
            }
          });
        })
        .pullback(0, reads(),
                  [](const Derivation& c) {
                    return avg_pool_op(
                        c.grad(), ShapeRef(c.shape(0).last(3).first(2)), c.arg<IntList>(2), c.arg<IntList>(3),
                        c.arg<IntList>(4), c.arg<bool>(5), c.arg<int64_t>(6), !c.arg<bool>(7));
                  })
        .axes([] { return "...__c->...__c"; })
        .forward(Forward::linear)
        .batching(Batching::leading);

}  // namespace pullback::detail
