// The lowest layer of the dispatch chain, which defers kernels so that they can be compiled. `compiler/capture`
// implements it.
#pragma once

#include <optional>

#include "pullback/base/function_ref.h"
#include "pullback/core/op/rules.h"

namespace pullback::detail {

/// A compiled function, as the nodes of the tape that it made remember it.
class CaptureSite : public RefCounted {
 public:
  /// Runs a backward pass over such nodes, under a recorder.
  virtual void capture_backward(FunctionRef<void()> pass) = 0;
};

/// While it is the thread's recorder, results are lazy tensors: ordinary tensors whose storage has no memory yet. Views
/// need no kernel, so it never sees them.
class Recorder {
 public:
  /// Defers a call on the CPU that has passed its checks, and returns its results. If it returns nothing, the caller
  /// runs the kernel at once: whatever that depends on has then run.
  virtual std::optional<Tensors> defer(const Call& call, TensorMetas& results) = 0;

  /// Runs what it has deferred, if any of that reads or writes this memory.
  virtual void settle(const Storage& storage) = 0;

  virtual CaptureSite& site() = 0;

 protected:
  ~Recorder() = default;
};

enum class Use : uint8_t { read, write };

/// Runs the ops that other threads have deferred, if they must come before this use of the memory.
void settle_other_threads(const Storage& storage, Use use);

/// Takes the snapshot that the memory awaits.
void take_snapshot(const Storage& storage);

/// Must precede a write that happens at once, and any handing out of the memory to code that may write it unseen.
inline void prepare_write(const Storage& storage) {
  const CaptureState& state = storage.capture();
  if (state.pending_uses.load(std::memory_order_acquire) != 0) [[unlikely]] {
    settle_other_threads(storage, Use::write);
  }
  if (state.awaits_snapshot.load(std::memory_order_acquire)) [[unlikely]] {
    take_snapshot(storage);
  }
}

}  // namespace pullback::detail
