// The ways to choose what a forward graph keeps for its backward pass.
#pragma once

#include <cstdint>

namespace pullback {

enum class Partitioner : uint8_t {
  save_all,  ///< Keeps what backward reads. Python calls it "default".
  min_cut,   ///< Keeps the fewest bytes from which cheap ops give what backward reads.
};

}  // namespace pullback
