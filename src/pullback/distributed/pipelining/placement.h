// How large a pipeline may be, and which of its p ranks runs which stage.
#pragma once

#include <cstdint>

namespace pullback::pipelining {

inline constexpr int kMostRanks = 4096;
inline constexpr int kMostStages = 1 << 16;
inline constexpr int kMostForwardPasses = 1 << 23;  ///< Stages times microbatches.

/// A ValueError unless each count is at least 1 and within the limits above.
void check_size(int64_t ranks, int64_t stages, int64_t microbatches);

enum class Placement : uint8_t {
  one_per_rank,
  looped,  ///< Rank r has stages r, r + p, r + 2p and so on.
  v,       ///< Rank r has stages r and 2p - 1 - r.
};

/// A ValueError unless the placement gives each rank an equal share of that many stages.
void check_placement(Placement placement, int ranks, int stages);

constexpr int rank_of(int stage, Placement placement, int ranks) {
  return placement == Placement::v && stage >= ranks ? 2 * ranks - 1 - stage : stage % ranks;
}

}  // namespace pullback::pipelining
