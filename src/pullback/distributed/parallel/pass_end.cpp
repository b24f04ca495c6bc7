#include "pullback/distributed/parallel/pass_end.h"

#include "pullback/autograd/engine/engine.h"

namespace pullback::distributed::detail {
namespace {

/// Runs `clean_up` when it is destroyed. That is how a failure is noticed: a pass that fails destroys its callbacks
/// without calling them.
struct UnlessDismissed {
  std::function<void()> clean_up;

  ~UnlessDismissed() {
    try {
      if (clean_up) clean_up();
    } catch (...) {  // NOLINT(bugprone-empty-catch): the error that has ended the pass is the one to report.
    }
  }
};

}  // namespace

std::weak_ptr<void> at_end_of_pass(std::function<void()> on_success, std::function<void()> on_failure) {
  const auto token = std::make_shared<UnlessDismissed>();
  token->clean_up = std::move(on_failure);
  autograd::BackwardPass::current()->outermost().queue_callback([token, on_success = std::move(on_success)] {
    token->clean_up = nullptr;
    on_success();
  });
  return token;
}

}  // namespace pullback::distributed::detail
