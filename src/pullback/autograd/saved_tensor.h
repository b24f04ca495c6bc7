// Tensors kept from the forward pass for the backward pass, and hooks that decide how they are kept.
#pragma once

#include <string>

#include "pullback/core/tensor.h"

namespace pullback::autograd {

namespace detail {
class SavedTensor;
}

/// What a hook keeps in place of a tensor.
class Packed : public RefCounted {
 public:
  virtual Tensor unpack() = 0;

  /// Says that what unpacks the tensor can do with a stand-in. See `detail::StandIn`.
  virtual void allow_stand_in(Tensor (* /*make*/)(const Tensor&)) {}
  /// Whether `unpack` returns that stand-in.
  virtual bool is_stand_in() const { return false; }
};

/// While installed, packs each tensor that autograd saves on this thread. Transforms save their tensors themselves.
class SavedTensorHooks {
 public:
  virtual ~SavedTensorHooks() = default;
  virtual Ref<Packed> pack(const Tensor& tensor) = 0;

  /// Makes these the innermost hooks, until `uninstall`.
  void install();
  void uninstall();

  /// Makes `install` throw with `reason`, or allows it again if `reason` is empty. Returns the previous reason.
  static std::optional<std::string> forbid(std::optional<std::string> reason);

 protected:
  // For the compiler's capture, whose hooks sit between autograd and the user's hooks.

  /// Whether these hooks are the library's own. `forbid` does not apply to those.
  virtual bool is_internal() const { return false; }
  /// Whether these hooks want to pack the tensor. If not, the enclosing hooks are asked.
  virtual bool takes(const Tensor& /*tensor*/, bool /*for_user*/) const { return true; }
  /// Whether the inputs that are saved now may be overwritten. See `SavedTensor::preserve`.
  virtual bool preserves_inputs() const { return false; }
  struct Manner {
    /// Without hooks, the tensor would be saved by reference. So it must still see later assignments to its `data`.
    bool itself = false;
    bool for_user = false;  ///< A custom function will unpack it.
  };
  virtual Ref<Packed> pack_as(const Tensor& tensor, Manner /*manner*/) { return pack(tensor); }
  bool is_innermost() const;
  /// Whether the nearest enclosing hooks that are not internal are the user's, and not a checkpoint's.
  bool has_outer() const;
  /// Packs a tensor with the user's enclosing hooks. Requires `has_outer()`.
  Ref<Packed> pack_outside(const Tensor& tensor) const;
  /// If the enclosing hooks are a checkpoint's, tells them of the tensor, which these hooks have already `packed`, and
  /// returns what they want kept. Otherwise returns `packed`. A checkpoint pairs the saved tensors of its two runs by
  /// their order, so it must see every one, whether or not the code is compiled.
  Ref<Packed> through_checkpoint(const Tensor& tensor, Ref<Packed> packed) const;

  // For checkpoints.
  virtual bool is_checkpoint() const { return false; }
  virtual Ref<Packed> adopt(const Tensor& /*tensor*/, Ref<Packed> packed) { return packed; }

 private:
  friend class detail::SavedTensor;

  static SavedTensorHooks* users_among(SavedTensorHooks* hooks);
  Ref<Packed> pack_unobserved(const Tensor& tensor, Manner manner);

  SavedTensorHooks* outer_ = nullptr;
};

class SavedTensorHooksScope {
 public:
  explicit SavedTensorHooksScope(SavedTensorHooks& hooks) : hooks_(hooks) { hooks.install(); }
  SavedTensorHooksScope(const SavedTensorHooksScope&) = delete;
  SavedTensorHooksScope& operator=(const SavedTensorHooksScope&) = delete;
  ~SavedTensorHooksScope() { hooks_.uninstall(); }

 private:
  SavedTensorHooks& hooks_;
};

namespace detail {
/// Throws the error for a saved tensor that has been written to since. `saver` says who saved it.
[[noreturn]] void refuse_modified(const Tensor& tensor, std::string_view saver, uint32_t saved_version);

/// A tensor that a node keeps for the backward pass. It holds the elements and the history separately wherever the
/// tensor itself could own the graph, as the node's output does, or a leaf through its `grad`. So graphs form no
/// reference cycles.
class SavedTensor {
 public:
  /// Who will unpack the tensor. A custom function expects the very object that it saved, so for `user` an input that
  /// is not a leaf is saved by reference.
  enum class Reader : uint8_t { op, user };

  /// If the tensor is an output of the node that saves it, `output` is its index. The tensor may be undefined.
  SavedTensor(const Tensor& tensor, Reader reader, std::optional<uint32_t> output = {});

  /// Makes a later write to `tensor`, which must be the saved tensor, copy the elements first, so that `unpack` still
  /// returns the old values.
  void preserve(const Tensor& tensor);

  /// Throws if the tensor has been written to since. `owner` is the node that saved it, and may be null for an input.
  /// Without `with_history` the result may be detached, which is cheaper.
  Tensor unpack(Node* owner, bool with_history) const;

  /// The edge that it holds in order to give the tensor its history. It may have no node.
  const Edge& history() const { return history_; }
  /// What `unpack` will ask for the elements, or null if it will ask no hook.
  Packed* packed() const;

  /// The memory that it keeps alive, if it holds any itself.
  const pullback::detail::Storage* storage() const { return held_.defined() ? held_.impl()->storage.get() : nullptr; }

 private:
  struct Preserved;
  enum class Form : uint8_t { itself, detached, leaf, packed };

  Tensor held_;
  Ref<Packed> packed_;
  Edge history_;  ///< For an output, only the index is set: holding the node would make a cycle.
  Ref<Tangent> tangent_;
  std::shared_ptr<const Preserved> preserved_;
  uint32_t version_ = 0;
  Form form_ = Form::itself;
  bool is_output_ = false;
};

}  // namespace detail
}  // namespace pullback::autograd
