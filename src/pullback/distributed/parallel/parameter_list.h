// What both kinds of data parallelism ask of the parameters that they are given.
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback::distributed::detail {

/// Throws a ValueError unless each parameter is a leaf and appears once.
void check_parameter_list(TensorList parameters, std::string_view user);

}  // namespace pullback::distributed::detail
