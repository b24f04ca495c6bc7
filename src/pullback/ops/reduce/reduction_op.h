// What the reductions share: the builder of their primitives, and the handling of axes and dtypes.
#pragma once

#include <string_view>

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/core/tensor.h"
#include "pullback/kernels/reduce/reduce.h"

namespace pullback::detail {

/// The axes that a reduction's argument names, wrapped and sorted.
Ints reduced_axes(const Tensor& input, IntList axes, std::string_view op);

/// `shape` without `axes`, or with a size of 1 for each of them.
Shape reduced_shape(ShapeRef shape, IntList axes, bool keepdim);

/// A primitive that reduces. Its arguments are (input, axes, keepdim, dtype). Here an empty list reduces no axis.
template <kernels::Reduction kind>
OpBuilder reduction(std::string_view name) {
  return primitive(name, "Tensor input, Axis[] dim, bool keepdim, DType dtype")
      .shape([](const Tensor& input, IntList axes, bool keepdim, DType dtype) {
        return TensorMeta{reduced_shape(input.shape(), axes, keepdim), dtype};
      })
      .kernel([](const Tensor& out, const Tensor& input, IntList axes) {
        Shape strides = contiguous_strides(reduced_shape(input.shape(), axes, true));
        for (const int64_t axis : axes) strides[axis] = 0;
        if (out.numel() > 0)
          kernels::reduce(kind, extents(input), strided(out, ShapeRef(strides).numbers()), strided(input));
      })
      .form(KernelForm::reduce, static_cast<uint8_t>(kind))
      .batching(Batching::leading);
}

/// A tensor shaped like the reduction's result, made to broadcast against its input.
Tensor with_kept_axes(const Derivation& c, const Tensor& reduced, ShapeRef input_shape);

extern const Op sum_op;

/// Reduces a tensor shaped like the input in the way that the differentiated call did, but by summing.
Tensor sum_alike(const Derivation& c, const Tensor& terms);

inline constexpr std::string_view kAccumulating =
    "Tensor input, int[]? dim=None, bool keepdim=False, *, DType? dtype=None";
inline constexpr std::string_view kOverAxes = "Tensor input, int[]? dim=None, bool keepdim=False";

/// The input in float32, float64 or a complex dtype, in which means, variances and norms are computed.
Tensor in_compute_dtype(const Tensor& input, std::string_view op);

/// base^power with a gradient of 0, not infinity, where the base is 0.
Tensor flat_at_zero_pow(const Tensor& base, double power);

/// The shape rule of an op that finds `count` positions along an axis.
TensorMeta positions_along(const Tensor& input, int64_t axis, SymInt count);

/// The dtype of a sum or product: the one that is wanted, or else int64 for integers. It refuses a uint64 too large for
/// that.
DType accumulator_dtype(const Tensor& input, std::optional<DType> wanted);

}  // namespace pullback::detail
