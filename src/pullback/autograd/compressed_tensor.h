// What autograd must know of a tensor whose layout is not strided.
#pragma once

#include "pullback/core/dispatch/layers.h"

namespace pullback::autograd::detail {

/// The state of such a tensor. A write to its stored values changes it too, which a saved tensor must notice.
class CompressedTensor : public Subclass {
 public:
  virtual const Tensor& stored_values() const = 0;
};

}  // namespace pullback::autograd::detail
