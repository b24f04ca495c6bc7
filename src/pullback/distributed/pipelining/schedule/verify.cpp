#include "pullback/distributed/pipelining/schedule/verify.h"

#include <algorithm>

#include "pullback/base/error.h"
#include "pullback/distributed/pipelining/schedule/replay.h"

namespace pullback::pipelining {
namespace {

bool is_forward(const Action& action) { return action.pass == Pass::forward; }

/// How far one stage has got with one microbatch.
enum class Progress : uint8_t { none, forward_done, input_half_done, done };

Progress progress_before(Pass pass) {
  if (pass == Pass::forward) return Progress::none;
  return pass == Pass::weight_half ? Progress::input_half_done : Progress::forward_done;
}

Progress progress_after(Pass pass) {
  if (pass == Pass::forward) return Progress::forward_done;
  return pass == Pass::input_half ? Progress::input_half_done : Progress::done;
}

/// The pass that is due, if the work is not done.
Pass pass_after(Progress progress) {
  if (progress == Progress::none) return Pass::forward;
  return progress == Progress::forward_done ? Pass::backward : Pass::weight_half;
}

class Verifier {
 public:
  explicit Verifier(const Schedule& schedule)
      : schedule_(schedule),
        owners_(schedule.stages, -1),
        progress_(static_cast<size_t>(schedule.stages) * schedule.microbatches) {}

  void check_list(int rank) {
    const std::vector<Action>& list = schedule_.ranks[rank];
    check<ValueError>(!list.empty(), "schedule: rank {} has no actions", rank);
    for (size_t position = 0; position < list.size(); ++position) {
      const auto [stage, pass, microbatch] = list[position];
      if (stage < 0 || stage >= schedule_.stages) {
        refuse(rank, position, fmt::format("the stages are 0 to {}", schedule_.stages - 1));
      }
      if (microbatch < 0 || microbatch >= schedule_.microbatches) {
        refuse(rank, position, fmt::format("the microbatches are 0 to {}", schedule_.microbatches - 1));
      }
      if (owners_[stage] >= 0 && owners_[stage] != rank) {
        refuse(rank, position, fmt::format("stage {} is already on rank {}", stage, owners_[stage]));
      }
      owners_[stage] = rank;
      Progress& progress = progress_[stage * schedule_.microbatches + microbatch];
      if (progress != progress_before(pass)) refuse(rank, position, why_out_of_turn(list, position, progress));
      progress = progress_after(pass);
    }
  }

  void check_complete() const {
    const Progress goal = is_forward_only(schedule_) ? Progress::forward_done : Progress::done;
    for (int stage = 0; stage < schedule_.stages; ++stage) {
      check<ValueError>(owners_[stage] >= 0, "schedule: no rank has stage {}", stage);
      for (int microbatch = 0; microbatch < schedule_.microbatches; ++microbatch) {
        const Progress progress = progress_[stage * schedule_.microbatches + microbatch];
        if (progress == goal) continue;
        const Pass missing = pass_after(progress);
        fail<ValueError>("schedule: rank {} never runs {}{}", owners_[stage], Action{stage, missing, microbatch},
                         missing == Pass::backward ? " or its halves" : "");
      }
    }
  }

  /// Throws if the schedule deadlocks, and names the cycle. Every stuck rank waits for another stuck rank, so following
  /// the waits finds one.
  void check_ends() const {
    const std::vector<size_t> positions = replay(schedule_, [](int, const Action&) {});
    int rank = 0;
    while (rank < std::ssize(positions) && positions[rank] == schedule_.ranks[rank].size()) ++rank;
    if (rank == std::ssize(positions)) return;

    const auto wait_of = [&](int stuck) { return awaited_by(schedule_.ranks[stuck][positions[stuck]]); };
    for (std::vector<bool> seen(positions.size()); !seen[rank]; rank = wait_of(rank).rank) seen[rank] = true;

    constexpr int kMostNamed = 8;
    std::string cycle;
    const int first = rank;
    int length = 0;
    do {
      const Wait wait = wait_of(rank);
      if (++length <= kMostNamed) {
        cycle += fmt::format("{}{} waits for {} {}", length > 1 ? "; " : "", where(rank, positions[rank]), wait.action,
                             wait.rank == rank ? "later in its own list" : fmt::format("of rank {}", wait.rank));
      }
      rank = wait.rank;
    } while (rank != first);
    if (length > kMostNamed) cycle += fmt::format("; and so on, round {} ranks", length);
    fail<ValueError>("schedule: deadlock: {}", cycle);
  }

 private:
  struct Wait {
    int rank;
    Action action;
  };

  /// For an action that lacks its input: the pass that must come first.
  Wait awaited_by(const Action& action) const {
    const int source = *source_of(action, schedule_.stages);
    const std::vector<Action>& list = schedule_.ranks[owners_[source]];
    const auto sends_it = [&](const Action& other) {
      return other.stage == source && other.microbatch == action.microbatch && is_forward(other) == is_forward(action);
    };
    return {owners_[source], *std::ranges::find_if(list, sends_it)};
  }

  static std::string why_out_of_turn(const std::vector<Action>& list, size_t position, Progress progress) {
    const auto [stage, pass, microbatch] = list[position];
    if (progress < progress_before(pass)) {
      const Pass needed = progress == Progress::none ? Pass::forward : Pass::input_half;
      return fmt::format("{} must come before it", Action{stage, needed, microbatch});
    }
    const auto does_its_work = [&action = list[position]](const Action& other) {
      return other.stage == action.stage && other.microbatch == action.microbatch &&
             progress_after(other.pass) > progress_before(action.pass);
    };
    const auto earlier = std::ranges::find_if(list, does_its_work);
    return fmt::format("it repeats the work of {} at position {}", *earlier, earlier - list.begin());
  }

  std::string where(int rank, size_t position) const {
    return fmt::format("rank {}, position {} ({})", rank, position, schedule_.ranks[rank][position]);
  }

  [[noreturn]] void refuse(int rank, size_t position, std::string_view reason) const {
    fail<ValueError>("schedule: {}: {}", where(rank, position), reason);
  }

  const Schedule& schedule_;
  std::vector<int> owners_;
  std::vector<Progress> progress_;
};

}  // namespace

void verify(const Schedule& schedule) {
  check_size(std::ssize(schedule.ranks), schedule.stages, schedule.microbatches);
  Verifier verifier(schedule);
  for (int rank = 0; rank < std::ssize(schedule.ranks); ++rank) verifier.check_list(rank);
  verifier.check_complete();
  verifier.check_ends();
}

Schedule forward_only(const Schedule& schedule) {
  Schedule result = schedule;
  for (std::vector<Action>& list : result.ranks)
    std::erase_if(list, [](const Action& action) { return !is_forward(action); });
  return result;
}

bool is_forward_only(const Schedule& schedule) {
  return std::ranges::all_of(schedule.ranks, [](const auto& list) { return std::ranges::all_of(list, is_forward); });
}

}  // namespace pullback::pipelining
