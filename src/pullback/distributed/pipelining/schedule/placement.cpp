#include "pullback/distributed/pipelining/schedule/placement.h"

#include "pullback/base/error.h"

namespace pullback::pipelining {

void detail::check_placement(Placement placement, int ranks, int stages) {
  if (placement == Placement::looped) {
    check<ValueError>(stages % ranks == 0, "schedule: {} stages cannot be shared equally by {} ranks", stages, ranks);
  } else {
    const int needed = placement == Placement::v ? 2 * ranks : ranks;
    check<ValueError>(
        stages == needed, "schedule: this placement puts {} stages on {} ranks, not {}", needed, ranks, stages);
  }
}

}  // namespace pullback::pipelining
