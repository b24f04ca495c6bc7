#include "pullback/ops/nn/norm/channel_norm.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/ops/support/channels_last.h"

namespace pullback::detail {

TensorMeta like_batch(const Tensor& input, bool wanted) {
  return {.shape = input.shape().copy(),
          .dtype = input.dtype(),
          .strides = spatial_strides(input.shape(), has_channels_last(input)),
          .omitted = !wanted};
}

TensorMeta one_for_each_channel(const Tensor& input, bool wanted) {
  return {.shape = {input.shape(1)}, .dtype = input.dtype(), .omitted = !wanted};
}

void run_norm(const kernels::ChannelLayout& layout, TensorList out, const Tensor& input, const Tensor& weight,
              const Tensor& bias, double eps) {
  visit_float_or_double(input.dtype(), [&]<class T>(T) {
    kernels::batch_norm<T>(
        layout, out[0].data<T>(), {out[1].data<T>(), out[2].data<T>(), out.size() > 3 ? out[3].data<T>() : nullptr},
        packed_spatial(input, has_channels_last(input)).data<T>(), data_or_null<T>(packed(weight)),
        data_or_null<T>(packed(bias)), eps);
  });
}

void run_norm_backward(const kernels::ChannelLayout& layout, TensorList out, const Tensor& grad, const Tensor& input,
                       const Tensor& weight, const Tensor& mean, const Tensor& inverse_deviation) {
  const bool channels_last = has_channels_last(input);
  visit_float_or_double(input.dtype(), [&]<class T>(T) {
    kernels::batch_norm_backward<T>(
        layout, {data_or_null<T>(out[0]), data_or_null<T>(out[1]), data_or_null<T>(out[2])},
        packed_spatial(grad, channels_last).data<T>(), packed_spatial(input, channels_last).data<T>(),
        packed(mean).data<T>(), packed(inverse_deviation).data<T>(), data_or_null<T>(packed(weight)));
  });
}

}  // namespace pullback::detail
