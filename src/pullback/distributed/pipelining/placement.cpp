#include "pullback/distributed/pipelining/placement.h"

#include "pullback/base/error.h"

namespace pullback::pipelining {

void check_size(int64_t ranks, int64_t stages, int64_t microbatches) {
  check<ValueError>(
      ranks >= 1 && ranks <= kMostRanks, "schedule: there must be 1 to {} ranks, not {}", kMostRanks, ranks);
  check<ValueError>(
      stages >= 1 && stages <= kMostStages, "schedule: there must be 1 to {} stages, not {}", kMostStages, stages);
  check<ValueError>(microbatches >= 1 && microbatches <= kMostForwardPasses / stages,
                    "schedule: with {} stages there must be 1 to {} microbatches, not {}", stages,
                    kMostForwardPasses / stages, microbatches);
}

void check_placement(Placement placement, int ranks, int stages) {
  if (placement == Placement::looped) {
    check<ValueError>(stages % ranks == 0, "schedule: {} stages cannot be shared equally by {} ranks", stages, ranks);
  } else {
    const int needed = placement == Placement::v ? 2 * ranks : ranks;
    check<ValueError>(
        stages == needed, "schedule: this placement puts {} stages on {} ranks, not {}", needed, ranks, stages);
  }
}

}  // namespace pullback::pipelining
