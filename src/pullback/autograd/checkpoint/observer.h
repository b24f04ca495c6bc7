// Lets a checkpoint see the ops of its function on their way to the autograd layer.
#pragma once

#include "pullback/autograd/layer.h"

namespace pullback::autograd::detail {

/// It is the thread's innermost observer for as long as it lives. It does not see the ops that an op is expanded into.
class Observer {
 public:
  Observer() : outer_(std::exchange(pullback::detail::thread_state.observer, this)) {}
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;

  Tensors dispatch(const Call& call) {
    const Scoped unobserved(pullback::detail::thread_state.observer, nullptr);
    return observe(call);
  }

 protected:
  ~Observer() { pullback::detail::thread_state.observer = outer_; }

  /// An override must call `pass_on` with the call, or with a changed copy of it. Any other op that it calls is hidden
  /// from all observers.
  virtual Tensors observe(const Call& call) = 0;
  Tensors pass_on(const Call& call) const {
    return outer_ != nullptr ? outer_->observe(call) : differentiate(call, plain_layers());
  }

 private:
  Observer* outer_;
};

}  // namespace pullback::autograd::detail
