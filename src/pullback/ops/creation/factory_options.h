// How the ops that make tensors take `dtype` and `device` from Python.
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

}  // namespace pullback::detail
