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

  /// Takes over the leaf's present metadata, but keeps a dtype that was chosen for its gradient.
  void follow(const Tensor& leaf);

  /// Whether gradients reach the leaf in whatever dtype they have.
  bool takes_any_dtype() const { return dtype_rule_ == DTypeRule::any; }

 private:
  friend void set_grad_dtype(const Tensor& leaf, std::optional<DType> dtype);
  enum class DTypeRule : uint8_t { leafs, chosen, any };

  Ref<pullback::detail::GradSlot> slot_;
  DTypeRule dtype_rule_ = DTypeRule::leafs;
};

/// The dtype to which a tensor's gradients are converted, which is normally its own. None means that they are not.
std::optional<DType> grad_dtype(const Tensor& tensor);

/// Chooses that dtype for a leaf, so that the gradients of a 16-bit weight can be summed in float32, for example.
void set_grad_dtype(const Tensor& leaf, std::optional<DType> dtype);

namespace detail {

pullback::detail::GradSlot& ensure_grad_slot(const Tensor& tensor);

/// Adds to a tensor's `grad`: in place, unless the pass is creating a graph. The first gradient gets the tensor's
/// strides if those are dense, and shares its memory with no other tensor.
void accumulate(pullback::detail::GradSlot& slot, const Tensor& owner, const Tensor& gradient);

}  // namespace detail
}  // namespace pullback::autograd
