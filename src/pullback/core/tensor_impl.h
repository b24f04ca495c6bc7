// The object behind a Tensor handle.
#pragma once

#include <mutex>

#include "pullback/base/dtype.h"
#include "pullback/core/device.h"
#include "pullback/core/storage.h"
#include "pullback/sym/shape.h"

namespace pullback {

namespace autograd {
class Node;
struct Tangent;

/// Where the gradient of a value goes: to the node that made it, as the gradient of its `index`th output.
struct Edge {
  Ref<Node> node;
  uint32_t index = 0;
};
}  // namespace autograd

/// Which elements of a storage a tensor has. Strides and offset count elements.
struct Geometry {
  Shape shape;
  Shape strides;
  SymInt offset;
};

namespace detail {

class Conversion;
struct TensorImpl;

/// Where the real and imaginary parts of complex elements lie, counted in parts. They are a new last axis.
Geometry geometry_of_parts(Geometry whole);
/// The inverse. The last axis must hold the two parts, and the offset and the other strides must be even.
Geometry geometry_of_pairs(Geometry parts);

/// Stands in for the elements of a tensor that has none of its own. See core/dispatch/layers.h.
struct Wrapper : RefCounted {
  enum Kind : uint8_t { none = 0, lifted = 1, subclass = 2 };
};

/// Holds a tensor's `grad`, so that the graph can reach it without owning the tensor. A gradient that has a graph of
/// its own thus forms no reference cycle with its leaf.
struct GradSlot final : RefCounted {
  explicit GradSlot(TensorImpl* tensor) : owner(tensor) {}

  /// Returns the tensor that owns this slot or, once that has been destroyed, `remains`.
  Ref<TensorImpl> find_owner();

  std::mutex owner_mutex;
  TensorImpl* owner;
  Ref<TensorImpl> remains;  ///< The elements of a destroyed leaf, which a graph may still need.
  std::mutex grad_mutex;    ///< Held while a backward pass adds to `grad`.
  Ref<TensorImpl> grad;
};

/// Receives the elements that are assigned to a tensor's `data`. Compiled code that has saved the tensor for backward
/// holds this in place of the tensor, so it sees the assignment without keeping the tensor alive.
struct Reassignment final : RefCounted {
  Ref<TensorImpl> elements;
};

struct TensorImpl final : RefCounted {
  TensorImpl(Ref<Storage> storage, Geometry&& geometry, DType dtype, Device device);
  ~TensorImpl() override;

  /// Returns a new tensor over the same elements, without history. Do not use it on a subclass, whose wrapper cannot be
  /// shared.
  Ref<TensorImpl> alias() const;
  /// Makes this a tensor over the elements of `other`, keeping its identity, history and base.
  void take_elements_of(const TensorImpl& other);

  DType dtype;
  Device device;
  Layout layout = Layout::strided;
  Wrapper::Kind wrapper_kind = Wrapper::none;
  bool contiguous;
  bool is_number = false;  ///< Made from a plain number, which takes part in type promotion by its kind alone.
  bool requires_grad = false;
  bool is_leaf = true;
  bool retains_grad = false;
  bool untracked_view = false;  ///< A view whose gradient must not reach its base, such as one made under `NoGrad`.
  Ref<Storage> storage;
  Geometry geometry;
  SymInt numel;
  Ref<Wrapper> wrapper;
  void* host_object = nullptr;  ///< The host language's object for this tensor.

  autograd::Edge history;  ///< For a leaf, the node that accumulates its gradient.
  Ref<GradSlot> grad_slot;
  Ref<Reassignment> reassignment;
  Ref<autograd::Tangent> tangent;

  // An in-place write gives the base a new history or tangent, and increments the base's epoch. A view whose epoch
  // differs from its base's is stale, and derives its history or tangent from the base when it is next used.
  Ref<TensorImpl> base;
  /// The base in forward mode. It differs in that a dual tensor is the base of its own views.
  Ref<TensorImpl> tangent_base;
  // `parent` is set if a `Conversion` lies between a view and its base. The view then derives from `parent`: through
  // `conversion` if that is set, and otherwise as a strided view.
  Ref<TensorImpl> parent;
  Ref<Conversion> conversion;
  uint32_t history_epoch = 0;
  uint32_t tangent_epoch = 0;

  /// Makes this the base of its own views, as far as reverse mode goes.
  void leave_base() {
    base = parent = nullptr;
    conversion = nullptr;
  }

  bool is_subclass() const { return wrapper_kind == Wrapper::subclass; }
  bool has_stale_history() const { return base && !untracked_view && history_epoch != base->history_epoch; }

 private:
  void shared_beyond_twin(bool shared) override;
};

}  // namespace detail
}  // namespace pullback
