#include "pullback/ops/nn/activation/softmax.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/softmax.h"
#include "pullback/kernels/softmax_columns.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/gather.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/random/distributions.h"
#include "pullback/ops/random/drawn_like.h"
#include "pullback/ops/random/twister.h"
#include "pullback/ops/reduce/min_max.h"
#include "pullback/ops/support/axes.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

Tensor softmax_backward_in_ops(const Tensor& grad, const Tensor& result, int64_t axis, bool log) {
  return log ? grad - exp(result) * grad.sum(axis, true) : result * (grad - (grad * result).sum(axis, true));
}

// Both ops work along the last axis.
const Op softmax_backward_op =
    primitive("_softmax_backward", "Tensor grad, Tensor result, bool log")
        .shape([](const Tensor& grad) { return TensorMeta{grad.shape().copy(), grad.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& grad, const Tensor& result, bool log) {
          visit_float_or_double(out.dtype(), [&]<class T>(T) {
            kernels::softmax_backward<T>(
                log, row_count(out), out.size(-1), out.data<T>(), packed(grad).data<T>(), packed(result).data<T>());
          });
        })
        .decomposition([](const Tensor& grad, const Tensor& result, bool log) {
          return softmax_backward_in_ops(grad, result, -1, log);
        })
        .axes([] { return "..._->..._"; })
        .batching(Batching::leading);

const Op softmax_op =
    primitive("_softmax", "Tensor input, bool log")
        .shape([](const Tensor& input) { return TensorMeta{input.shape().copy(), input.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& input, bool log) {
          visit_float_or_double(out.dtype(), [&]<class T>(T) {
            kernels::softmax<T>(log, row_count(out), out.size(-1), out.data<T>(), packed(input).data<T>());
          });
        })
        .pullback(0, reads(result()),
                  [](const Derivation& c) { return softmax_backward_op(c.grad(), c.result(), c.arg<bool>(1)); })
        .tangent([](const Derivation& c) {
          if (c.arg<bool>(1)) return c.grad() - (c.grad() * exp(c.result())).sum(-1, true);
          return softmax_backward_op(c.grad(), c.result(), false);
        })
        .axes([] { return "..._->..._"; })
        .batching(Batching::leading);

kernels::ColumnShape columns_around(const Tensor& tensor, int64_t axis) {
  kernels::ColumnShape shape{1, tensor.size(axis), 1};
  for (int64_t other = 0; other < tensor.dim(); ++other) {
    if (other != axis) (other < axis ? shape.matrices : shape.columns) *= tensor.size(other);
  }
  return shape;
}

// These two work along any other axis.
const Op softmax_columns_backward_op =
    primitive("_softmax_columns_backward", "Tensor grad, Tensor result, Axis dim, bool log")
        .shape([](const Tensor& grad, const Tensor& result) {
          check(grad.shape() == result.shape(), "softmax: a gradient of shape {} does not fit a result of shape {}",
                grad.shape(), result.shape());
          return TensorMeta{grad.shape().copy(), grad.dtype()};
        })
        .kernel([](const Tensor& out, const Tensor& grad, const Tensor& result, int64_t axis, bool log) {
          visit_float_or_double(out.dtype(), [&]<class T>(T) {
            kernels::softmax_columns_backward<T>(
                log, columns_around(out, axis), out.data<T>(), packed(grad).data<T>(), packed(result).data<T>());
          });
        })
        .decomposition<softmax_backward_in_ops>()
        .batching(Batching::leading);

const Op softmax_columns_op =
    primitive("_softmax_columns", "Tensor input, Axis dim, bool log")
        // The columns must fill a good part of a vector, and a softmax that is already contiguous is better off as a
        // row.
        .when([](const Tensor& input, int64_t axis) {
          return input.is_contiguous() && input.geometry().strides[axis] >= 4;
        })
        .shape([](const Tensor& input) { return TensorMeta{input.shape().copy(), input.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& input, int64_t axis, bool log) {
          visit_float_or_double(out.dtype(), [&]<class T>(T) {
            kernels::softmax_columns<T>(log, columns_around(out, axis), out.data<T>(), packed(input).data<T>());
          });
        })
        .decomposition([](const Tensor& input, int64_t axis, bool log) {
          return softmax_op(input.transpose(axis, -1), log).transpose(axis, -1).contiguous();
        })
        .pullback(0, reads(result()),
                  [](const Derivation& c) {
                    return softmax_columns_backward_op(c.grad(), c.result(), c.arg<int64_t>(1), c.arg<bool>(2));
                  })
        .batching(Batching::leading);

Tensor softmax_along(const Tensor& input, int64_t axis, std::optional<DType> dtype, bool log) {
  const DType result = dtype.value_or(input.dtype());
  check_floating(log ? "log_softmax" : "softmax", result);
  const Tensor wide = along_axis(input.to(result).to(compute_dtype(result)), axis, [&](const Tensor& x, int64_t along) {
    return along == x.dim() - 1 ? softmax_op(x, log) : softmax_columns_op(x, along, log);
  });
  return wide.to(result);
}

const Op gumbel_softmax_composite =
    composite<gumbel_softmax>("gumbel_softmax", "Tensor logits, float tau, bool hard, int dim").layer();

const Op softmax_composites[] = {
    composite<softmax>("softmax", "Tensor input, int dim, DType? dtype=None"),
    composite<log_softmax>("log_softmax", "Tensor input, int dim, DType? dtype=None"),
};

}  // namespace

Tensor softmax(const Tensor& input, int64_t axis, std::optional<DType> dtype) {
  return softmax_along(input, axis, dtype, false);
}

Tensor log_softmax(const Tensor& input, int64_t axis, std::optional<DType> dtype) {
  return softmax_along(input, axis, dtype, true);
}

Tensor gumbel_softmax(const Tensor& logits, double temperature, bool hard, int64_t axis) {
  return in_full_precision("gumbel_softmax", logits, [&](const Tensor& x) {
    const Tensor waits =
        detail::is_twister(nullptr)
            ? detail::standard_exponential(x.contiguous(), nullptr).to(x.dtype())
            : -log(clamp_min(detail::rand_in_parts(x), std::numeric_limits<float>::min()));
    Tensor soft = softmax((x - log(waits)) / temperature, axis);
    if (!hard) return soft;
    const Tensor fixed = soft.detach();
    return scatter(zeros_like(fixed), axis, argmax(fixed, axis, true), 1) + (soft - fixed);
  });
}

}  // namespace pullback
