// A generator's state as bytes, for checkpoints.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "pullback/core/generator.h"

namespace pullback {

/// For Philox, a version byte and then the seed and the offset. For a Mersenne Twister, what PyTorch's `get_state`
/// gives.
std::vector<uint8_t> state_to_bytes(const Generator::State& state);

/// Reads either form. Throws if the bytes are no valid state.
Generator::State state_from_bytes(std::span<const uint8_t> bytes);

}  // namespace pullback
