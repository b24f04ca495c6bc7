// Which of a pipeline's p ranks runs which stage.
#pragma once

#include <cstdint>

namespace pullback::pipelining {

enum class Placement : uint8_t {
  one_per_rank,
  looped,  ///< Rank r has stages r, r + p, r + 2p and so on.
  v,       ///< Rank r has stages r and 2p - 1 - r.
};

namespace detail {

/// Throws a ValueError unless the placement gives each rank an equal share of that many stages.
void check_placement(Placement placement, int ranks, int stages);

constexpr int rank_of(int stage, Placement placement, int ranks) {
  return placement == Placement::v && stage >= ranks ? 2 * ranks - 1 - stage : stage % ranks;
}

}  // namespace detail
}  // namespace pullback::pipelining
