// Lets code that wraps a model take part in every backward pass over what the model has computed.
#pragma once

#include "pullback/base/function_ref.h"
#include "pullback/base/ref.h"

namespace pullback::autograd {

class BackwardPass;

/// One call of a model's forward pass. Each node remembers the call during which it was made, so a backward pass finds
/// the call whatever the model returns or stores. Nodes that a backward pass makes belong to the call of the node that
/// it is running.
class ForwardCall : public RefCounted {
 public:
  /// The innermost call on this thread, or null.
  static ForwardCall* current();

  /// Nodes that this thread makes between `begin` and `end` belong to this call and to the calls around it. Calls must
  /// nest.
  void begin();
  void end();
  /// Runs `forward` as if between `begin` and `end`.
  void run(FunctionRef<void()> forward);

  ForwardCall* outer() const { return outer_.get(); }
  /// No node of this call is older than one with this sequence number.
  uint64_t first_sequence() const { return first_sequence_; }

  /// Called before `pass` runs its first node, if the pass will run a node of this call. It is not called again for a
  /// pass nested in one that the call has already joined. Newer calls join first.
  virtual void join(BackwardPass& pass) = 0;

 private:
  Ref<ForwardCall> outer_;
  uint64_t first_sequence_ = 0;
};

namespace detail {
extern constinit thread_local ForwardCall* current_forward_call;
}

inline ForwardCall* ForwardCall::current() { return detail::current_forward_call; }

}  // namespace pullback::autograd
