// The lowest layer of the dispatch chain, which defers kernels so that they can be compiled. `compile` defines it.
#pragma once

#include <optional>

#include "pullback/base/function_ref.h"
#include "pullback/core/rules.h"

namespace pullback::detail {

/// A compiled function, as the nodes of the tape that it made remember it.
class CaptureSite : public RefCounted {
 public:
  /// Runs a backward pass over such nodes, under a recorder.
  virtual void capture_backward(FunctionRef<void()> pass) = 0;
};

/// While it is the thread's recorder, results are placeholders: ordinary tensors whose storage is only promised. Views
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

}  // namespace pullback::detail
