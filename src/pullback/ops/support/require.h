// Checks of a tensor's values. They read nothing on the host, so they also work under `vmap` and `compile`.
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback::detail {

/// Throws `Error` unless every element of the bool tensor is true.
void require_all(const Tensor& conditions, std::string_view message);

/// What layers ask of their inputs. Each has a message and a type of exception. Stored programs hold these numbers.
enum class Requirement : uint8_t { probabilities, variances, offsets };

void require_all(const Tensor& conditions, Requirement requirement);

}  // namespace pullback::detail
