// The level of `vmap`. Each of its tensors has the shape of one sample, and wraps a value that has the batch as its
// first axis.
#pragma once

#include "pullback/autograd/function/function.h"
#include "pullback/transforms/level_scope.h"

namespace pullback::func::detail {

class VmapLevel final : public Level {
 public:
  VmapLevel(SymInt size, autograd::Randomness randomness) : size_(size), randomness_(randomness) {}

  Tensors dispatch(const Call& call) override;
  Tensors apply(autograd::Function& function, TensorList inputs) override;
  bool is_batching() const override { return true; }

  Tensors wrap(const autograd::BatchedTensors& values);
  autograd::BatchedTensors unwrap(TensorList tensors) const;

  SymInt size() const { return size_; }
  autograd::Randomness randomness() const { return randomness_; }

 private:
  Tensor wrap(const Tensor& value);
  Tensors call_broadcasting(const Call& call) const;
  Tensors call_on_whole_batch(const Call& call) const;

  SymInt size_;
  autograd::Randomness randomness_;
};

/// The same value for each of `size` samples, without a copy.
Tensor repeat_for_batch(const Tensor& value, SymInt size);

}  // namespace pullback::func::detail
