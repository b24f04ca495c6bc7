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
};

/// While installed, packs each tensor that autograd saves on this thread. Transforms save their tensors themselves.
class SavedTensorHooks {
 public:
  virtual ~SavedTensorHooks() = default;
  virtual Ref<Packed> pack(const Tensor& tensor) = 0;

  /// Makes these the innermost hooks, until `uninstall`.
  void install();
  void uninstall();

  /// Makes `install` fail with `reason`; nothing allows it again. Returns the previous reason.
  static std::optional<std::string> forbid(std::optional<std::string> reason);

 protected:
  // For capture, which stands between autograd and the user's hooks.

  /// Whether these hooks are the library's own, which `forbid` does not concern.
  virtual bool is_internal() const { return false; }
  /// Whether they want this tensor. If not, the hooks outside them are asked.
  virtual bool takes(const Tensor& /*tensor*/, bool /*for_user*/) const { return true; }
  /// Packs a tensor that would be held itself if there were no hooks, and so would follow assignments to its `data`.
  virtual Ref<Packed> pack_itself(const Tensor& tensor) { return pack(tensor); }
  bool is_innermost() const;
  /// Whether the next hooks outside these are the user's, and not a checkpoint's.
  bool has_outer() const;
  /// Packs a tensor with those.
  Ref<Packed> pack_outside(const Tensor& tensor) const;
  /// If the next hooks are a checkpoint's, gives them the tensor as these have `packed` it, and returns their answer.
  /// A checkpoint pairs the tensors of two runs by their order, so it must hear of each, whatever is compiled.
  Ref<Packed> through_checkpoint(const Tensor& tensor, Ref<Packed> packed) const;

  // For checkpoints.
  virtual bool is_checkpoint() const { return false; }
  virtual Ref<Packed> adopt(const Tensor& /*tensor*/, Ref<Packed> packed) { return packed; }

 private:
  friend class detail::SavedTensor;

  static SavedTensorHooks* users_among(SavedTensorHooks* hooks);
  Ref<Packed> pack_unobserved(const Tensor& tensor, bool itself = false);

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

/// Holds elements and history, but never a tensor that could own the graph in turn: an output, or a leaf with its
/// `grad`. Graphs so form no cycles.
class SavedTensor {
 public:
  /// Users' code expects back the very object that it saved, so for it a computed input is held itself.
  enum class Reader : uint8_t { op, user };

  /// `output` is its number if the tensor is an output of the node that saves it. The tensor may be undefined.
  SavedTensor(const Tensor& tensor, Reader reader, std::optional<uint32_t> output = {});

  /// Makes a later write to `tensor`, which is what was saved, first copy it instead of spoiling it.
  void preserve(const Tensor& tensor);

  /// Throws if the tensor has been written to since. `owner` is the node that saved it, and may be null for an input.
  /// Without `with_history` the result may be detached, which is cheaper.
  Tensor unpack(Node* owner, bool with_history) const;

  /// The memory that it keeps alive, if it holds any itself.
  const pullback::detail::Storage* storage() const { return held_.defined() ? held_.impl()->storage.get() : nullptr; }

 private:
  struct Preserved;
  enum class Form : uint8_t { itself, detached, leaf, packed };

  Tensor held_;
  Ref<Packed> packed_;
  Edge history_;  ///< For an output, only the index.
  Ref<Tangent> tangent_;
  std::shared_ptr<const Preserved> preserved_;
  uint32_t version_ = 0;
  Form form_ = Form::itself;
  bool is_output_ = false;
};

}  // namespace detail
}  // namespace pullback::autograd
