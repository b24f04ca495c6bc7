// Views that are of another kind than their source.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::detail {

/// A differentiable, invertible function whose result has all the memory of its argument, as a DTensor's local part
/// does. Autograd follows writes from either of the two to the other. See `autograd::detail::track_conversion`.
class Conversion : public RefCounted {
 public:
  virtual Tensor to_view(const Tensor& source) const = 0;
  virtual Tensor to_source(const Tensor& view) const = 0;
};

}  // namespace pullback::detail
