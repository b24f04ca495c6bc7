// The level of `grad`, `vjp` and `jvp`: one more instance of the autograd layer, over wrappers of its own.
#pragma once

#include "pullback/autograd/layer.h"
#include "pullback/transforms/level_scope.h"

namespace pullback::func::detail {

/// Wraps every result, so that a tensor made inside the transform can later be given a history or a tangent in place.
class DerivativeLevel final : public Level, public autograd::detail::LayersBeneath {
 public:
  Tensors dispatch(const Call& call) override;
  Tensors apply(autograd::Function& function, TensorList inputs) override;
  bool is_batching() const override { return false; }

  Tensor wrap(const Tensor& value) const;
  Tensor lower(const Tensor& tensor) const override;

 private:
  Tensors call(const Call& call) const override;
  Tensors forward(autograd::Function& function, TensorList inputs) const override;
  void below(FunctionRef<void()> work) const override;
  bool is_lowest() const override { return false; }

  /// Wraps a tensor from outside the transform as a constant of this level.
  Tensor capture(const Tensor& tensor) const;

  /// The grad mode outside this level. Reverse mode turns grad mode on only for its own level.
  bool outer_grad_enabled_ = is_grad_enabled();
};

}  // namespace pullback::func::detail
