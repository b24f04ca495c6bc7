// How much more memory this process can have.
#pragma once

#include <cstdint>

namespace pullback {

/// The bytes that are free for this process, within the limits of its control groups.
int64_t available_memory();

}  // namespace pullback
