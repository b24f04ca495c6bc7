// The node at which a leaf's gradient ends.
#pragma once

#include "pullback/autograd/node.h"

namespace pullback::autograd {

/// The leaf owns it, and it only refers back.
class Accumulator final : public Node {
 public:
  explicit Accumulator(const Tensor& leaf);

  std::string name() const override { return "torch::autograd::AccumulateGrad"; }
  bool is_accumulator() const override { return true; }
  Tensors run(TensorList grads, EdgeMask wanted) override;

  /// The leaf or, if that is gone, another tensor over its elements.
  Tensor leaf() const { return Tensor(slot_->find_owner()); }

 private:
  Ref<pullback::detail::GradSlot> slot_;
};

namespace detail {

pullback::detail::GradSlot& ensure_grad_slot(const Tensor& tensor);

/// Adds to a tensor's `grad`: in place, unless a graph is being made. A first gradient takes the tensor's strides if
/// those are dense, and shares its memory with nothing.
void accumulate(pullback::detail::GradSlot& slot, const Tensor& owner, const Tensor& gradient);

}  // namespace detail
}  // namespace pullback::autograd
