#include "pullback/distributed/pipelining/schedule/replay.h"

#include <numeric>

namespace pullback::pipelining {

std::vector<size_t> replay(const Schedule& schedule, FunctionRef<void(int rank, const Action&)> visit) {
  // A microbatch goes down the stages and up again, so one number says what it is ready for.
  std::vector<int> hops(schedule.microbatches);
  std::vector<int> waiting_rank(schedule.stages, -1);
  std::vector<size_t> positions(schedule.ranks.size());
  std::vector<int> runnable(schedule.ranks.size());
  std::iota(runnable.begin(), runnable.end(), 0);

  const auto is_ready = [&](const Action& action) {
    const int hop = action.pass == Pass::forward ? action.stage : 2 * schedule.stages - 1 - action.stage;
    return action.pass == Pass::weight_half || hops[action.microbatch] == hop;
  };
  const auto wake = [&](int stage) {
    if (stage < 0 || stage == schedule.stages || waiting_rank[stage] < 0) return;
    runnable.push_back(waiting_rank[stage]);
    waiting_rank[stage] = -1;
  };

  while (!runnable.empty()) {
    const int rank = runnable.back();
    runnable.pop_back();
    for (size_t& position = positions[rank]; position < schedule.ranks[rank].size(); ++position) {
      const Action& action = schedule.ranks[rank][position];
      if (!is_ready(action)) {
        waiting_rank[action.stage] = rank;
        break;
      }
      visit(rank, action);
      if (action.pass == Pass::weight_half) continue;
      ++hops[action.microbatch];
      wake(action.pass == Pass::forward ? action.stage + 1 : action.stage - 1);
    }
  }
  return positions;
}

}  // namespace pullback::pipelining
