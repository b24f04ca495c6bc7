#include "pullback/ops/optim/clip_grad.h"

#include "pullback/core/dispatch/layers.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/reduce/norm.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/cat.h"

namespace pullback {
namespace {

using namespace detail;

const Op clip_grad_composites[] = {
    composite<joint_norm>("_joint_norm", "Tensor[] tensors, float order"),
    composite("_scale_to_norm_", "Tensor[] grads, float max_norm, Tensor total_norm",
              [](TensorList grads, double max_norm, const Tensor& total_norm) {
                scale_to_norm_(grads, max_norm, total_norm);
                return Tensors();
              }),
    composite<clip_by_norm_>("_clip_by_norm_", "Tensor[] grads, float max_norm, float order"),
};

}  // namespace

Tensor joint_norm(TensorList tensors, double order) {
  if (tensors.empty()) return zeros({});
  Tensors norms;
  for (const Tensor& tensor : tensors) {
    // Sharded tensors may be on different meshes. Each is reduced once, before anything that is not linear.
    const bool squares = order == 2 && complete_subclass_of(tensor) != nullptr;
    const DType real = real_dtype(tensor.dtype());
    Tensor norm = squares ? sum_of_squares(tensor, {}, false, compute_dtype(real)) : vector_norm(tensor, order);
    if (const Subclass* subclass = complete_subclass_of(norm)) norm = subclass->to_plain(norm);
    norms.push_back(squares ? sqrt(norm).to(real) : norm);
  }
  return vector_norm(stack(norms), order);
}

void scale_to_norm_(TensorList grads, double max_norm, const Tensor& total_norm) {
  constexpr double kAgainstZero = 1e-6;
  const NoGrad no_grad;
  const Tensor factor = clamp_max(max_norm / (total_norm + kAgainstZero), 1);
  for (const Tensor& grad : grads) grad *= factor;
}

Tensor clip_by_norm_(TensorList grads, double max_norm, double order) {
  const NoGrad no_grad;
  Tensor total = joint_norm(grads, order);
  scale_to_norm_(grads, max_norm, total);
  if (grads.empty() || complete_subclass_of(grads[0]) == nullptr) return total;
  // As in PyTorch, the norm of DTensors is a DTensor too.
  return total + new_zeros(grads[0], {}).to(total.dtype());
}

}  // namespace pullback
