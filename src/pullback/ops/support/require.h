// Checks of a tensor's values. Each is an op and reads no value in the caller, so it also works under `vmap` and
// `compile`.
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback::detail {

/// Throws `Error` unless every element of the bool tensor is true.
void require_all(const Tensor& conditions, std::string_view message);

/// The conditions that layers require of their inputs. Each has its own message and exception type. Exported programs
/// store these numbers, so they must not change.
enum class Requirement : uint8_t { probabilities, variances, offsets };

void require_all(const Tensor& conditions, Requirement requirement);

}  // namespace pullback::detail
