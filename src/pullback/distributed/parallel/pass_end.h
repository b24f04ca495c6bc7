// Work that is due when the outermost backward pass ends, whether or not it succeeds.
#pragma once

#include <functional>
#include <memory>

namespace pullback::distributed::detail {

/// Calls `on_success` or `on_failure` when this thread's outermost backward pass ends, and so after all passes nested
/// in it. Returns a token that expires then.
std::weak_ptr<void> at_end_of_pass(std::function<void()> on_success, std::function<void()> on_failure);

}  // namespace pullback::distributed::detail
