// What the ops that make tensors share.
#pragma once

#include "pullback/core/tensor.h"

/// The keyword parameters that end a factory's signature. A macro, so that it joins string literals.
#define PULLBACK_OPTIONS "*, DType? dtype=None, Device? device=None"

namespace pullback::detail {

using MaybeDType = std::optional<DType>;
using MaybeDevice = std::optional<Device>;

/// A factory with its options as separate arguments.
template <Tensor (*factory)(ShapeRef, TensorOptions)>
Tensor with_options(ShapeRef shape, MaybeDType dtype, MaybeDevice device) {
  return factory(shape, {dtype, device});
}

/// Refuses a number that would overflow `dtype`.
void check_fits(Scalar value, DType dtype);

/// One value in the dtype and on the device of the tensor that it is written to. A number must fit.
Tensor as_element_of(const Tensor& target, const Tensor& value);

}  // namespace pullback::detail
