#include "pullback/distributed/pipelining/schedule/builtin.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <queue>

#include "pullback/base/error.h"

namespace pullback::pipelining {
namespace {

/// One rank's place in a pipeline.
struct RankPosition {
  int rank;
  int ranks;
  int stages_per_rank;
  int microbatches;

  int later_ranks() const { return ranks - 1 - rank; }
};

/// Writes a rank's list. Each stage takes the microbatches in order, so the caller names only stages. Microbatches past
/// the last are left out, which lets a pattern that needs many serve for few: removing one cannot cause a deadlock.
class ListWriter {
 public:
  explicit ListWriter(const RankPosition& seat)
      : seat_(seat), forwards_(seat.stages_per_rank), backwards_(seat.stages_per_rank) {}

  void forward(int stage) { write({stage, Pass::forward, forwards_[stage / seat_.ranks]++}); }
  void backward(int stage) { write({stage, Pass::backward, backwards_[stage / seat_.ranks]++}); }

  void input_half(int stage) {
    const int microbatch = backwards_[stage / seat_.ranks]++;
    write({stage, Pass::input_half, microbatch});
    deferred_.push({stage, Pass::weight_half, microbatch});
  }

  /// Runs the oldest deferred weight halves, until at most `keep` are left.
  void catch_up(int keep = 0) {
    for (; std::ssize(deferred_) > keep; deferred_.pop()) write(deferred_.front());
  }

  void both_halves(int stage) {
    input_half(stage);
    catch_up();
  }

  std::vector<Action> finish() {
    catch_up();
    return std::move(actions_);
  }

 private:
  void write(const Action& action) {
    if (action.microbatch < seat_.microbatches) actions_.push_back(action);
  }

  RankPosition seat_;
  std::vector<int> forwards_;
  std::vector<int> backwards_;
  std::queue<Action> deferred_;
  std::vector<Action> actions_;
};

/// The parameters of the schedules in which a rank warms up with forward passes, and then alternates forward and
/// backward.
struct Alternation {
  /// The microbatches are split into this many rounds. A round goes through all of a rank's stages before the next
  /// begins.
  int rounds = 1;
  /// How many forward passes a rank is ahead of the next rank. Empty to run them all before any backward pass.
  std::optional<int> lead;
  /// By how many backward passes the weight halves lag. Empty to leave the backward passes whole.
  std::optional<int> lag;
};

std::vector<Action> alternate(const RankPosition& seat, const Alternation& rhythm) {
  const auto size_of = [&](int round) { return (seat.microbatches + rhythm.rounds - 1 - round) / rhythm.rounds; };
  std::vector<int> loops;  // For each forward pass, which of the rank's stages runs it.
  for (int round = 0; round < rhythm.rounds; ++round) {
    for (int loop = 0; loop < seat.stages_per_rank; ++loop) loops.insert(loops.end(), size_of(round), loop);
  }
  const int passes = static_cast<int>(loops.size());
  const int last_loop = seat.stages_per_rank - 1;
  const int warm_up = rhythm.lead ? last_loop * size_of(0) + *rhythm.lead * seat.later_ranks() : passes;

  ListWriter list(seat);
  for (int i = 0; i < warm_up + passes; ++i) {
    if (i < passes) list.forward(seat.rank + loops[i] * seat.ranks);
    if (i < warm_up) continue;
    const int stage = seat.rank + (last_loop - loops[i - warm_up]) * seat.ranks;
    if (rhythm.lag) {
      list.input_half(stage);
      list.catch_up(*rhythm.lag);
    } else {
      list.backward(stage);
    }
  }
  return list.finish();
}

/// A round of fewer microbatches than ranks would end before its first came back round the loop.
int most_rounds(const RankPosition& seat) { return std::max(1, seat.microbatches / seat.ranks); }

std::vector<Action> breadth_first(const RankPosition& seat) { return alternate(seat, {}); }

std::vector<Action> one_forward_one_backward(const RankPosition& seat) { return alternate(seat, {.lead = 1}); }

std::vector<Action> interleaved(const RankPosition& seat) {
  return alternate(seat, {.rounds = most_rounds(seat), .lead = 2});
}

/// This and the next two are from Qi et al., "Zero Bubble Pipeline Parallelism", arXiv 2401.10241.
std::vector<Action> zero_bubble_h1(const RankPosition& seat) {
  return alternate(seat, {.rounds = most_rounds(seat), .lead = 1, .lag = seat.rank});
}

std::vector<Action> zero_bubble_h2(const RankPosition& seat) {
  return alternate(seat, {.lead = 2, .lag = 2 * seat.rank});
}

std::vector<Action> zero_bubble_v(const RankPosition& seat) {
  const int down = seat.rank, up = 2 * seat.ranks - 1 - seat.rank;
  const int microbatches = std::max(seat.microbatches, 2 * seat.ranks - 1);
  ListWriter list(seat);
  for (int i = 0; i < 2 * seat.later_ranks() + 1; ++i) list.forward(down);
  for (int i = 0; i < seat.rank; ++i) {
    list.forward(up);
    list.forward(down);
  }
  for (int i = 0; i < microbatches - seat.rank; ++i) {
    if (i > seat.later_ranks()) {
      list.forward(down);
      list.both_halves(down);
    }
    list.forward(up);
    list.both_halves(up);
  }
  for (int i = 0; i < seat.rank; ++i) {
    list.input_half(down);
    list.input_half(up);
  }
  for (int i = 0; i <= seat.later_ranks(); ++i) {
    list.input_half(down);
    list.catch_up(2 * seat.rank);
  }
  return list.finish();
}

/// DeepSeek's DualPipeV. It splits a backward pass only while the pipeline fills or drains.
std::vector<Action> dual_pipe_v(const RankPosition& seat) {
  const int down = seat.rank, up = 2 * seat.ranks - 1 - seat.rank;
  const int microbatches = std::max(seat.microbatches, 2 * seat.ranks);
  ListWriter list(seat);
  for (int i = 0; i < 2 * seat.later_ranks(); ++i) list.forward(down);
  for (int i = 0; i <= seat.rank; ++i) {
    list.forward(down);
    list.forward(up);
  }
  for (int i = 0; i < seat.later_ranks(); ++i) {
    list.both_halves(up);
    list.forward(up);
  }
  for (int i = 0; i < microbatches - seat.ranks; ++i) {
    list.forward(down);
    list.backward(up);
    list.forward(up);
    list.backward(down);
  }
  for (int i = 0; i < 2 * (seat.rank + 1); ++i) {
    const int stage = i % 2 == 0 ? up : down;
    if (i <= seat.rank) {
      list.backward(stage);
    } else {
      list.input_half(stage);
    }
  }
  for (int i = 0; i < seat.later_ranks(); ++i) {
    list.catch_up(seat.rank);
    list.input_half(down);
  }
  return list.finish();
}

struct Builtin {
  std::string_view name;
  Placement placement;
  std::vector<Action> (*list)(const RankPosition&);
};

constexpr std::array kBuiltins = {
    Builtin{"gpipe", Placement::one_per_rank, breadth_first},
    Builtin{"1f1b", Placement::one_per_rank, one_forward_one_backward},
    Builtin{"interleaved-1f1b", Placement::looped, interleaved},
    Builtin{"looped-bfs", Placement::looped, breadth_first},
    Builtin{"zb-h1", Placement::one_per_rank, zero_bubble_h1},
    Builtin{"zb-h2", Placement::one_per_rank, zero_bubble_h2},
    Builtin{"interleaved-zb", Placement::looped, zero_bubble_h1},
    Builtin{"zb-v", Placement::v, zero_bubble_v},
    Builtin{"dualpipe-v", Placement::v, dual_pipe_v},
};

const Builtin& builtin_named(std::string_view name) {
  const auto found = std::ranges::find(kBuiltins, name, &Builtin::name);
  if (found != kBuiltins.end()) return *found;
  fail<ValueError>(
      "schedule: none is called '{}'; the names are {}", name, fmt::format("{}", fmt::join(schedule_names(), ", ")));
}

}  // namespace

std::span<const std::string_view> schedule_names() {
  static constexpr auto kNames = [] {
    std::array<std::string_view, kBuiltins.size()> names;
    std::ranges::transform(kBuiltins, names.begin(), &Builtin::name);
    return names;
  }();
  return kNames;
}

Placement placement_of(std::string_view name) { return builtin_named(name).placement; }

Schedule make_schedule(std::string_view name, int ranks, int microbatches, int stages_per_rank) {
  const Builtin& builtin = builtin_named(name);
  const int usual = builtin.placement == Placement::one_per_rank ? 1 : 2;
  if (stages_per_rank == 0) stages_per_rank = usual;
  check<ValueError>(builtin.placement == Placement::looped || stages_per_rank == usual,
                    "schedule: {} needs {} on each rank, not {}; the interleaved and looped schedules take any number",
                    name, usual == 1 ? "1 stage" : "2 stages", stages_per_rank);
  check_size(ranks, int64_t{ranks} * stages_per_rank, microbatches);

  Schedule schedule{.stages = ranks * stages_per_rank, .microbatches = microbatches};
  for (int rank = 0; rank < ranks; ++rank)
    schedule.ranks.push_back(builtin.list({rank, ranks, stages_per_rank, microbatches}));
  return schedule;
}

}  // namespace pullback::pipelining
