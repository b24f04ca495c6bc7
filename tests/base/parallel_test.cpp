#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "pullback/base/platform/numa.h"
#include "pullback/base/thread_team.h"

namespace pullback {
namespace {

class Team : public testing::Test {
 protected:
  void TearDown() override { set_num_threads(before_); }

 private:
  int before_ = num_threads();
};

std::set<std::pair<int64_t, int64_t>> ranges_of_loop(int64_t count, int64_t grain) {
  std::mutex mutex;
  std::set<std::pair<int64_t, int64_t>> ranges;
  parallel_for(count, grain, [&](int64_t begin, int64_t end) {
    const std::scoped_lock lock(mutex);
    ranges.emplace(begin, end);
  });
  return ranges;
}

TEST_F(Team, ThreadsCoverEachItemOnce) {
  for (const int threads : {1, 2, 3, 16, 40, 5}) {
    set_num_threads(threads);
    for (int64_t count = 0; count < 3000; count += 37) {
      std::vector<int> visits(count);
      parallel_for(count, 3, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) ++visits[i];
      });
      ASSERT_EQ(visits, std::vector<int>(count, 1));
    }
  }
}

TEST_F(Team, ThreadsThatCallAtOnceGetTheSameRangesAsAlone) {
  set_num_threads(4);
  const auto alone = ranges_of_loop(1000, 2);
  std::vector<std::jthread> callers;
  callers.reserve(3);
  for (int i = 0; i < 3; ++i) {
    callers.emplace_back([&] {
      for (int round = 0; round < 200; ++round) EXPECT_EQ(ranges_of_loop(1000, 2), alone);
    });
  }
}

TEST_F(Team, ThreadsTakeTheTasksOfOneThatIsHeldUp) {
  set_num_threads(2);
  std::atomic<int64_t> done = 0;
  // Whoever runs the first task stays in it until all the others are done, half of which were dealt to that thread.
  parallel_for(1000, 1, [&](int64_t begin, int64_t end) {
    while (begin == 0 && done < 1000 - end) std::this_thread::yield();
    done += end - begin;
  });
  EXPECT_EQ(done, 1000);
}

TEST_F(Team, ThreadsPassAnExceptionToTheCallerAndGoOn) {
  set_num_threads(4);
  const auto fail_in_last_part = [](int part, int parts) {
    if (part == parts - 1) throw std::range_error("last");
  };
  EXPECT_THROW(parallel_region(4, fail_in_last_part), std::range_error);
  EXPECT_EQ(ranges_of_loop(4, 1).size(), 4U);
}

TEST_F(Team, ThreadsRunANestedLoopWhole) {
  set_num_threads(4);
  parallel_region(4, [](int, int) { EXPECT_EQ(ranges_of_loop(100, 1).size(), 1U); });
}

TEST_F(Team, LoopsOfDifferentSizesStartNoNewThreads) {
  set_num_threads(8);
  const auto threads = [] {
    std::set<std::filesystem::path> found;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task")) found.insert(entry.path());
    return found;
  };
  ranges_of_loop(8, 1);
  const auto before = threads();
  for (int round = 0; round < 50; ++round) ranges_of_loop(round % 2 == 0 ? 3 : 8, 1);
  EXPECT_TRUE(std::ranges::includes(before, threads()));
}

TEST_F(Team, ARehearsalRunsEveryTaskOnTheCaller) {
  set_num_threads(32);
  const Rehearsal rehearsal;
  std::vector<std::thread::id> runners;
  parallel_region(32, [&](int, int) { runners.push_back(std::this_thread::get_id()); });
  EXPECT_EQ(runners, std::vector(32, std::this_thread::get_id()));
  EXPECT_EQ(rehearsal.totals().loops, 1);
  EXPECT_LE(rehearsal.totals().longest, rehearsal.totals().shared);
  EXPECT_LE(rehearsal.totals().shared, rehearsal.totals().work);
}

/// Exits with ten times the tasks of a forked child's loop, plus the threads that it lends to a library.
[[noreturn]] void use_threads_then_fork() {
  set_num_threads(2);
  ranges_of_loop(2, 1);
  {
    const LentThreads threads;
  }
  if (fork() == 0) {
    set_num_threads(2);
    _exit(static_cast<int>(10 * ranges_of_loop(2, 1).size()) + LentThreads().count());
  }
  int status = 0;
  wait(&status);
  _exit(WEXITSTATUS(status));
}

TEST(Parallel, ForkedChildStartsItsOwnTeamAndKeepsOutOfOpenMps) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, in which nothing else has started threads.
  EXPECT_EXIT(use_threads_then_fork(), testing::ExitedWithCode(21), "");
}

TEST(Numa, ATeamThatNeedsSeveralNodesIsSpreadByTheirCores) {
  // Node 1 has memory alone. Node 10 has the odd cores up to 7, and the process may not use core 7.
  const auto folder = std::filesystem::path(testing::TempDir()) / ("numa-" + std::to_string(getpid()));
  for (const char* entry : {"node1", "power"}) create_directories(folder / entry);
  for (int core = 0; core < 10; ++core)
    create_directories(folder / (core % 2 == 1 && core < 8 ? "node10" : "node2") / ("cpu" + std::to_string(core)));
  const std::vector nodes = detail::numa_nodes(std::vector{0, 1, 2, 3, 4, 5, 6, 8, 9}, folder);
  remove_all(folder);

  ASSERT_EQ(nodes.size(), 2U);
  EXPECT_EQ(nodes[0].cores, (std::vector{0, 2, 4, 6, 8, 9}));
  EXPECT_EQ(nodes[1].cores, (std::vector{1, 3, 5}));
  EXPECT_TRUE(detail::nodes_for_team(6, nodes).empty());
  EXPECT_EQ(detail::nodes_for_team(7, nodes).size(), 2U);
  for (int thread = 0; thread < 9; ++thread)
    EXPECT_EQ(detail::node_of_thread(thread, 9, nodes).number, thread < 6 ? 2 : 10);
  EXPECT_TRUE(detail::numa_nodes(std::vector{0}, folder).empty());
}

}  // namespace
}  // namespace pullback
