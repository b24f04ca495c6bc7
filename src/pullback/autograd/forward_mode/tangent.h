// How tangents are stored on tensors, and derived for the results of a call.
#pragma once

#include "pullback/autograd/layer.h"
#include "pullback/core/thread_state.h"

namespace pullback::autograd {

/// A tensor's tangent. Its elements are never written in place, so several tensors may share it.
struct Tangent final : RefCounted {
  Tangent(Tensor value, uint32_t dual_level) : value(std::move(value)), dual_level(dual_level) {}

  bool in_force() const {
    return (dual_level == 0 || dual_level == pullback::detail::thread_state.dual_level) && value.defined();
  }

  Tensor value;
  uint32_t dual_level;  ///< 0 on the tensors of a transform, which end with their level anyway.
};

namespace detail {

inline bool has_tangent(const Tensor& tensor) {
  const pullback::detail::TensorImpl& impl = *tensor.impl();
  const bool stale = impl.tangent_base && impl.tangent_epoch != impl.tangent_base->tangent_epoch;
  const Ref<Tangent>& tangent = stale ? impl.tangent_base->tangent : impl.tangent;
  return tangent && tangent->in_force();
}

/// Undefined if the tensor has none.
Tensor tangent_of(const Tensor& tensor, const LayersBeneath& beneath);

/// Sets the tensor's tangent, after broadcasting and casting it to fit. If the tensor has been `overwritten` in place,
/// the tangents of its base and of the other views are updated too.
void set_tangent(const Tensor& tensor, const Tensor& tangent, const LayersBeneath& beneath, bool overwritten);

/// Gives each result its tangent by the op's rule.
void derive_tangents(const Call& call, TensorList results, const LayersBeneath& beneath);

/// Returns the tensor's tangent, for a node to save. The tangent's own graph may own that node, so to break the cycle
/// `drop_saved_tangents` clears the tangent when its dual level ends.
Ref<Tangent> tangent_to_save(const Tensor& tensor);
void drop_saved_tangents();

}  // namespace detail
}  // namespace pullback::autograd
