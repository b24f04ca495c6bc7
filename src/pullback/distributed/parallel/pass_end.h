// Work that is due when the outermost backward pass ends, whether or not it succeeds.
#pragma once

#include <functional>
#include <memory>

namespace pullback::distributed::detail {

/// Calls one of the two when the outermost pass of this thread ends, so after all passes that are nested in it. Returns
/// a token that expires then.
std::weak_ptr<void> at_end_of_pass(std::function<void()> on_success, std::function<void()> on_failure);

}  // namespace pullback::distributed::detail
