#include "pullback/autograd/forward_call.h"

#include "pullback/autograd/node.h"
#include "pullback/base/scoped.h"

namespace pullback::autograd {

constinit thread_local ForwardCall* detail::current_forward_call = nullptr;

void ForwardCall::begin() {
  outer_ = Ref(std::exchange(detail::current_forward_call, this));
  first_sequence_ = Node::next_sequence();
}

void ForwardCall::end() {
  check(current() == this, "a call of a parallel module must end on the thread that began it, after those within it");
  detail::current_forward_call = outer_.get();
}

void ForwardCall::run(FunctionRef<void()> forward) {
  const Scoped restored(detail::current_forward_call, current());
  begin();
  forward();
}

}  // namespace pullback::autograd
