// The node at which a leaf's gradient ends.
#pragma once

#include "pullback/autograd/node.h"

namespace pullback::autograd {

/// Adds the gradient that it receives to a leaf's `grad`. The leaf owns its accumulator, and the accumulator does not
/// own the leaf, so the two form no cycle.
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

/// Adds to a tensor's `grad`: in place, unless the pass is creating a graph. The first gradient gets the tensor's
/// strides if those are dense, and shares its memory with no other tensor.
void accumulate(pullback::detail::GradSlot& slot, const Tensor& owner, const Tensor& gradient);

}  // namespace detail
}  // namespace pullback::autograd
