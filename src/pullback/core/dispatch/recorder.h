// The lowest layer of the dispatch chain, which defers kernels so that they can be compiled. `compiler/capture`
// implements it.
#pragma once

#include <optional>

#include "pullback/base/function_ref.h"
#include "pullback/core/op/rules.h"

namespace pullback::autograd::detail {
class PlainPass;
}

namespace pullback::detail {

/// A compiled function. Each autograd node that is made inside it keeps a reference to it.
class CaptureSite : public RefCounted {
 public:
  /// Runs a backward pass over such nodes under a recorder, so that the pass is compiled too.
  virtual void capture_backward(FunctionRef<void()> pass) = 0;
};

/// Defers kernels. While it is the thread's recorder, ops return lazy tensors: ordinary tensors whose storage has no
/// memory yet. Views need no kernel, so a recorder never sees them.
class Recorder {
 public:
  /// Defers a CPU call that has passed its checks, and returns its lazy results. If it returns nothing, the caller must
  /// run the kernel at once, and the recorder has already run the deferred ops that the kernel depends on.
  virtual std::optional<Tensors> defer(const Call& call, TensorMetas& results) = 0;

  /// Runs what it has deferred, if any of that reads or writes this memory.
  virtual void flush_uses_of(const Storage& storage) = 0;

  virtual CaptureSite& site() = 0;

  /// Sees a call on its way to the autograd layer, and must hand it to `layer`. It may then give the results a cheaper
  /// computation and history.
  virtual Tensors recognize(const Call& call, Tensors (*layer)(const Call&)) { return layer(call); }
  /// Called before a backward pass looks at any node. What `recognize` has done must be final from then on.
  virtual void before_backward() {}
  /// Defers a whole backward pass without running its nodes, and returns what `pass.run` would. If it returns nothing,
  /// it has changed nothing, and the caller must run the nodes.
  virtual std::optional<Tensors> defer_pass(const autograd::detail::PlainPass& /*pass*/, TensorList /*seeds*/) {
    return std::nullopt;
  }

 protected:
  ~Recorder() = default;
};

enum class Use : uint8_t { read, write };

/// Runs the ops that other threads have deferred, if they must come before this use of the memory.
void flush_other_threads(const Storage& storage, Use use);

/// Copies the bytes that the storage's pending `Snapshot` covers, if it has one.
void take_snapshot(const Storage& storage);

/// Call this before a write that is not deferred, and before giving the address to code that may write without an op.
/// It runs other threads' deferred ops on the memory, and copies any pending snapshot.
inline void prepare_write(const Storage& storage) {
  const CaptureState& state = storage.capture();
  if (state.pending_uses.load(std::memory_order_acquire) != 0) [[unlikely]] {
    flush_other_threads(storage, Use::write);
  }
  if (state.awaits_snapshot.load(std::memory_order_acquire)) [[unlikely]] {
    take_snapshot(storage);
  }
}

}  // namespace pullback::detail
