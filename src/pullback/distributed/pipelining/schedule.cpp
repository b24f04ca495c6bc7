#include "pullback/distributed/pipelining/schedule.h"

#include <algorithm>

#include "pullback/base/error.h"

namespace pullback::pipelining {

std::string to_string(const Action& action) {
  return fmt::format("{}{}{}", action.stage, kPassLetters[static_cast<size_t>(action.pass)], action.microbatch);
}

int Schedule::rank_of(int stage) const {
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    if (std::ranges::find(ranks[rank], stage, &Action::stage) != ranks[rank].end()) return rank;
  }
  fail<ValueError>("schedule: no rank has stage {}; there are {} stages", stage, stages);
}

}  // namespace pullback::pipelining
