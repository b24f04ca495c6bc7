// Tensors by name: what modules and optimizers save, and what files hold.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback {

using StateDict = std::map<std::string, Tensor, std::less<>>;

/// Throws a ValueError, whose message starts with `source`, unless `given` has exactly the names and shapes of
/// `expected`.
void check_state_fits(const StateDict& given, const StateDict& expected, std::string_view source);

}  // namespace pullback
