// Views whose tensor type differs from their source's, such as the plain local part of a DTensor.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::detail {

/// A differentiable, invertible function whose result shares all its memory with its argument, as a DTensor's local
/// part does. Autograd uses it to carry a write to either tensor into the history of the other. See
/// `autograd::detail::track_conversion`.
class Conversion : public RefCounted {
 public:
  virtual Tensor to_view(const Tensor& source) const = 0;
  virtual Tensor to_source(const Tensor& view) const = 0;
};

}  // namespace pullback::detail
