// Work that is due when a backward pass ends, whether or not it succeeds.
#pragma once

#include <functional>
#include <memory>

namespace pullback::distributed::detail {

/// Calls one of the two at the end of the running pass, and returns a token that expires with the pass.
std::weak_ptr<void> at_end_of_pass(std::function<void()> on_success, std::function<void()> on_failure);

}  // namespace pullback::distributed::detail
