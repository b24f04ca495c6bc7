#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "pullback/base/error.h"
#include "pullback/distributed/pipelining/schedule/builtin.h"
#include "pullback/distributed/pipelining/schedule/csv.h"
#include "pullback/distributed/pipelining/schedule/search.h"
#include "pullback/distributed/pipelining/schedule/verify.h"
#include "support/error_message.h"

namespace pullback::pipelining {
namespace {

Prediction predict(std::string_view name, int ranks, int microbatches, StageCosts per_rank = {}, double transfer = 0) {
  const Schedule schedule = make_schedule(name, ranks, microbatches);
  return simulate(schedule, uniform_costs(ranks, schedule.stages, per_rank, transfer));
}

/// The most by which the passes of one kind are ever ahead of those of another.
int greatest_lead(const std::vector<Action>& list, Pass ahead, Pass behind) {
  int lead = 0, greatest = 0;
  for (const Action& action : list) {
    lead += (action.pass == ahead) - (action.pass == behind);
    greatest = std::max(greatest, lead);
  }
  return greatest;
}

/// Tables 5 and 9 of "Zero Bubble Pipeline Parallelism", arXiv 2401.10241.
struct PublishedRun {
  int ranks, microbatches;
  StageCosts times;
  double transfer;
  double one_f_one_b, zb_h1, zb_h2, zb_2p;
};
constexpr PublishedRun kPublishedRuns[] = {
    {8, 24, {18.522, 18.086, 9.337}, 0.601, 0.2431, 0.1585, 0.1083, 0.0433},
    {8, 32, {18.513, 18.086, 9.331}, 0.626, 0.1985, 0.1242, 0.0837, 0.0039},
    {8, 64, {18.546, 18.097, 9.321}, 0.762, 0.1240, 0.0674, 0.0444, 0.0026},
    {8, 24, {29.718, 29.444, 19.927}, 0.527, 0.2347, 0.1323, 0.0698, 0.0029},
    {8, 64, {29.935, 29.621, 19.388}, 0.535, 0.1091, 0.0554, 0.0294, 0.0010},
    {16, 48, {11.347, 11.248, 8.132}, 0.377, 0.2552, 0.1397, 0.0672, 0.0066},
    {16, 128, {11.325, 11.308, 8.109}, 0.378, 0.1251, 0.0576, 0.0266, 0.0028},
    {32, 96, {10.419, 10.207, 7.715}, 0.408, 0.2646, 0.1421, 0.0641, 0.0038},
    {32, 256, {10.402, 10.248, 7.698}, 0.460, 0.1352, 0.0594, 0.0257, 0.0018},
};
constexpr double kPublishedRounding = 0.00005;

TEST(BuiltinSchedules, HaveThePublishedBubbleRates) {
  for (const PublishedRun& run : kPublishedRuns) {
    const auto rate = [&](std::string_view name) {
      return predict(name, run.ranks, run.microbatches, run.times, run.transfer).bubble;
    };
    EXPECT_NEAR(rate("1f1b"), run.one_f_one_b, kPublishedRounding);
    EXPECT_NEAR(rate("zb-h1"), run.zb_h1, kPublishedRounding);
    EXPECT_NEAR(rate("zb-h2"), run.zb_h2, kPublishedRounding);
  }
}

TEST(BuiltinSchedules, FollowTheClosedFormsForBubbleAndMemory) {
  for (const int p : {2, 3, 4, 8}) {
    for (const int m : {2 * p, 3 * p, 4 * p}) {
      for (const StageCosts times : {StageCosts{1, 1, 1}, StageCosts{3, 4, 2}}) {
        const double f = times.forward, b = times.input_half, w = times.weight_half, t = f + b + w;
        const auto expect = [&](std::string_view name, double bubble_per_rank, double memory) {
          const Prediction prediction = predict(name, p, m, times);
          EXPECT_DOUBLE_EQ(prediction.cost, m * t + (p - 1) * bubble_per_rank) << name << ' ' << p << ' ' << m;
          EXPECT_DOUBLE_EQ(prediction.peak_memory, memory) << name << ' ' << p << ' ' << m;
        };
        expect("gpipe", t, m);
        expect("1f1b", t, p);
        expect("interleaved-1f1b", t / 2, p + (p - 1) / 2.0);
        expect("looped-bfs", t / 2, m);
        expect("zb-h1", f + b - w, p);
        expect("zb-h2", f + b - 2 * w, 2 * p - 1);
        expect("interleaved-zb", (f + b - w) / 2, p);
        if (f == w) expect("zb-v", 0, p);
        EXPECT_DOUBLE_EQ(predict("dualpipe-v", p, m, times).peak_memory, p + 0.5);
      }
    }
  }
}

TEST(BuiltinSchedules, InAVAreAsFastAsPyTorchsOrder) {
  EXPECT_LE(predict("zb-v", 4, 8).step_time, 25.5);
  EXPECT_LE(predict("zb-v", 4, 8, {3, 4, 2}).cost, 78);
  EXPECT_LE(predict("dualpipe-v", 4, 8).cost, 25.5);
  EXPECT_LE(predict("dualpipe-v", 4, 8, {3, 4, 2}).cost, 79.5);
}

TEST(BuiltinSchedules, DeferWeightHalves) {
  for (const char* name : {"interleaved-zb", "zb-v", "dualpipe-v"}) {
    EXPECT_GE(greatest_lead(make_schedule(name, 2, 8).ranks[1], Pass::input_half, Pass::weight_half), 2) << name;
  }
}

TEST(BuiltinSchedules, OneForwardOneBackwardHoldsLessOnLaterRanks) {
  const Schedule schedule = make_schedule("1f1b", 5, 12);
  for (int rank = 0; rank < 5; ++rank)
    EXPECT_EQ(greatest_lead(schedule.ranks[rank], Pass::forward, Pass::backward), 5 - rank);
}

TEST(BuiltinSchedules, AreValidForAnyCounts) {
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
  for (int trial = 0; trial < 400; ++trial) {
    const int ranks = up_to(9), microbatches = up_to(4 * ranks + 2), loops = up_to(4);
    for (const std::string_view name : schedule_names()) {
      SCOPED_TRACE(fmt::format("{}: {} ranks, {} microbatches, {} loops", name, ranks, microbatches, loops));
      const Placement placement = placement_of(name);
      const Schedule schedule = make_schedule(name, ranks, microbatches, placement == Placement::looped ? loops : 0);
      ASSERT_NO_THROW(verify(schedule));
      ASSERT_NO_THROW(verify(forward_only(schedule)));
      ASSERT_EQ(schedule_from_csv(to_csv(schedule)).ranks, schedule.ranks);
      const int rank = up_to(ranks) - 1;
      EXPECT_EQ(schedule.rank_of(rank), rank);
      EXPECT_EQ(
          schedule.rank_of(placement == Placement::v ? 2 * ranks - 1 - rank : schedule.stages - ranks + rank), rank);
    }
  }
}

TEST(BuiltinSchedules, RefuseWhatTheyCannotBe) {
  EXPECT_TRUE(throws_with<ValueError>("the names are gpipe, 1f1b", [] { make_schedule("zb", 2, 2); }));
  EXPECT_TRUE(
      throws_with<ValueError>("zb-v needs 2 stages on each rank, not 3", [] { make_schedule("zb-v", 2, 2, 3); }));
  EXPECT_TRUE(throws_with<ValueError>("ranks, not 0", [] { make_schedule("1f1b", 0, 2); }));
  EXPECT_TRUE(throws_with<ValueError>("microbatches, not 2000000000", [] { make_schedule("1f1b", 2, 2000000000); }));
}

TEST(Simulate, ChargesTransfersOnlyBetweenRanks) {
  const Schedule schedule = schedule_from_csv("0F0,3F0,3B0,0B0\n1F0,2F0,2I0,1I0,1W0,2W0");
  const Prediction prediction = simulate(schedule, {std::vector<StageCosts>(4, {1, 2, 3, 5, 7}), 100});
  EXPECT_EQ(prediction.step_time, 4 * 1 + 2 * 2 + 2 * (2 + 3) + 4 * 100);
  EXPECT_EQ(prediction.timeline[1][1].start, 102);
  EXPECT_EQ(prediction.peak_memory, 14);
}

TEST(Simulate, KeepsNoActivationsInEvaluation) {
  const Prediction prediction = simulate(forward_only(make_schedule("1f1b", 4, 8)), uniform_costs(4, 4));
  EXPECT_EQ(prediction.step_time, 11);
  EXPECT_EQ(prediction.peak_memory, 1);
}

TEST(Simulate, HandlesAThousandRanks) { EXPECT_EQ(predict("1f1b", 1024, 1024).step_time, 3 * (1024 + 1023)); }

TEST(Simulate, RefusesBadCosts) {
  EXPECT_TRUE(
      throws_with<ValueError>("costs for 2", [] { simulate(make_schedule("zb-v", 2, 2), uniform_costs(2, 2)); }));
  EXPECT_TRUE(throws_with<ValueError>("at least 0, not -1", [] { predict("1f1b", 2, 2, {.forward = -1}); }));
}

TEST(CostsFrom, TakesMediansAndSplitsAWholeBackwardPassEvenly) {
  const Costs costs = costs_from(
      {{{{0, Pass::forward, 0}, 0, 90},
        {{0, Pass::forward, 1}, 90, 92},
        {{0, Pass::forward, 2}, 92, 95},
        {{0, Pass::backward, 0}, 100, 108}},
       {{{1, Pass::forward, 0}, 0, 1}, {{1, Pass::input_half, 0}, 1, 6}, {{1, Pass::weight_half, 0}, 6, 8}}},
      0.5);
  const auto times = [&](int stage) {
    return std::tuple(costs.stages[stage].forward, costs.stages[stage].input_half, costs.stages[stage].weight_half);
  };
  EXPECT_EQ(times(0), std::tuple(3, 4, 4));
  EXPECT_EQ(times(1), std::tuple(1, 5, 2));
  EXPECT_EQ(costs.transfer, 0.5);
}

// These rates need the input half to free memory: the last rank must defer more weight halves than there is room for
// whole microbatches. The tables do not say how much it frees; half is enough.
TEST(AutomaticSchedule, ReachesThePublishedRatesWithTwiceTheMemory) {
  for (PublishedRun run : kPublishedRuns) {
    run.times.memory_after_input_half = 0.5;
    const Costs costs = uniform_costs(run.ranks, run.ranks, run.times, run.transfer);
    const Prediction prediction =
        simulate(automatic_schedule(run.ranks, run.microbatches, costs, 2 * run.ranks), costs);
    EXPECT_LE(prediction.bubble, run.zb_2p + kPublishedRounding) << run.ranks << ' ' << run.microbatches;
    EXPECT_LE(prediction.peak_memory, 2 * run.ranks);
  }
}

TEST(AutomaticSchedule, FitsAndIsNeverSlowerThanABuiltin) {
  std::mt19937 random(2);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  const auto cost = [&] { return below(9) / 4.0; };
  for (int trial = 0; trial < 150; ++trial) {
    SCOPED_TRACE(trial);
    const auto placement = static_cast<Placement>(trial % 3);
    const int ranks = 1 + below(5), microbatches = 1 + below(12);
    const int per_rank = placement == Placement::looped ? 1 + below(3) : placement == Placement::v ? 2 : 1;
    Costs costs{.transfer = cost() / 4};
    for (int stage = 0; stage < ranks * per_rank; ++stage) costs.stages.push_back({cost(), cost(), cost(), 1, cost()});
    const double limit = per_rank * (1 + ranks * cost());

    const Schedule schedule = automatic_schedule(ranks, microbatches, costs, limit, placement);
    const Prediction automatic = simulate(schedule, costs);
    EXPECT_LE(automatic.peak_memory, limit);
    for (const std::string_view name : schedule_names()) {
      if (placement_of(name) != placement) continue;
      const Schedule rival = make_schedule(name, ranks, microbatches, per_rank);
      const Prediction builtin = simulate(rival, costs);
      EXPECT_TRUE(builtin.peak_memory > limit || automatic.step_time <= builtin.step_time) << name;
      EXPECT_EQ(schedule.rank_of(schedule.stages - 1), rival.rank_of(schedule.stages - 1));
    }
  }
}

TEST(AutomaticSchedule, RefusesWhatNothingMeets) {
  EXPECT_TRUE(throws_with<ValueError>(
      "a single microbatch needs 1", [] { automatic_schedule(2, 4, uniform_costs(2, 2), 0.9); }));
  EXPECT_TRUE(throws_with<ValueError>(
      "puts 4 stages on 2 ranks, not 2", [] { automatic_schedule(2, 4, uniform_costs(2, 2), 9, Placement::v); }));
}

}  // namespace
}  // namespace pullback::pipelining
