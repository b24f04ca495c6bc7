// Lets a program write to tensors that autograd has saved.
#pragma once

#include "pullback/autograd/saved_tensor.h"

namespace pullback::autograd {

/// A tensor that is saved under these hooks is copied just before it is first written to, so the backward pass finds
/// its old elements.
class PreservingHooks final : public SavedTensorHooks {
 public:
  Ref<Packed> pack(const Tensor& tensor) override;
};

}  // namespace pullback::autograd
