#include "pullback/base/workers.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <thread>
#include <utility>

#include "pullback/base/platform/threads.h"

namespace pullback::detail {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

/// A thread that waits first spins, then offers its core to others, and then sleeps. It must sleep well within the
/// scheduler's time slice: only an idle core takes over a thread of the team that another program has displaced.
constexpr microseconds kLongestSpin{50}, kLongestWake{500};
/// A worker takes tasks only from this many neighbours, who are likely to share its cache or its memory. The caller
/// takes from all.
constexpr int kNeighbours = 8;

/// Where one thread waits for a condition that another makes true.
class Waiter {
 public:
  template <class Condition>
  void wait_until(const Condition& holds, bool spin) {
    if (holds() || (spin && poll(holds))) return;
    while (true) {
      asleep_.store(1);
      if (holds()) break;
      sleep_while(asleep_, 1);
    }
    asleep_.store(0);
  }

  /// Call this after a sequentially consistent write that may have made the condition true.
  void wake() {
    if (asleep_.load() != 0 && asleep_.exchange(0) != 0) wake_sleeper(asleep_);
  }

 private:
  template <class Condition>
  static bool poll(const Condition& holds) {
    const Clock::time_point start = Clock::now();
    for (Clock::duration waited{}; waited < kLongestWake; waited = Clock::now() - start) {
      if (waited > kLongestSpin) std::this_thread::yield();
      for (int i = 0; i < 16; ++i) {
        if (holds()) return true;
        relax_core();
      }
    }
    return false;
  }

  std::atomic<uint32_t> asleep_ = 0;
};

struct alignas(8) TaskRange {
  int32_t first = 0;
  int32_t end = 0;

  bool empty() const { return first == end; }
};

}  // namespace

/// The tasks that were dealt to one thread. It fills one cache line, which is all that passes between two cores.
struct alignas(64) Workers::Share {
  std::atomic<TaskRange> unclaimed;
  std::atomic<int32_t> unfinished = 0;
  std::optional<FunctionRef<void(int)>> task;  ///< To be read only with a claim, which keeps its caller waiting.
  Waiter worker;
  Waiter caller;
};

Workers::Workers(void (*prepare)(int), bool spin) : prepare_(prepare), spin_(spin) { shares_[0] = new Share; }

/// Returns how many of the threads exist, since the system may refuse to start more.
int Workers::start_workers(int threads) {
  for (; started_ < threads; ++started_) {
    if (shares_[started_] == nullptr) shares_[started_] = new Share;
    if (!start_detached_thread([this, thread = started_] { serve(thread); })) return started_;
  }
  return threads;
}

/// Claims a task and runs it. The owner takes them from the front, and others from the back.
bool Workers::run_one(Share& share, bool is_own) {
  TaskRange left = share.unclaimed.load();
  do {
    if (left.empty()) return false;
  } while (!share.unclaimed.compare_exchange_weak(
      left, is_own ? TaskRange{left.first + 1, left.end} : TaskRange{left.first, left.end - 1}));
  try {
    (*share.task)(is_own ? left.first : left.end - 1);
  } catch (...) {
    if (!failed_.test_and_set()) error_ = std::current_exception();
  }
  if (share.unfinished.fetch_sub(1) == 1) share.caller.wake();
  return true;
}

void Workers::serve(int thread) {
  prepare_(thread);
  Share& own = *shares_[thread];
  while (true) {
    own.worker.wait_until([&] { return !own.unclaimed.load().empty(); }, spin_);
    while (run_one(own, true)) {
    }
    for (int other = thread - 1; other >= std::max(thread - kNeighbours, 0); --other) {
      while (run_one(*shares_[other], false)) {
      }
    }
  }
}

void Workers::run(int count, int threads, FunctionRef<void(int)> task) {
  const std::unique_lock lock(caller_, std::try_to_lock);
  if (!lock) {
    for (int i = 0; i < count; ++i) task(i);
    return;
  }
  threads = start_workers(threads);
  const auto boundary = [&](int thread) { return static_cast<int32_t>(int64_t{count} * thread / threads); };
  for (int thread = 0; thread < threads; ++thread) {
    Share& share = *shares_[thread];
    const TaskRange range = {boundary(thread), boundary(thread + 1)};
    share.task = task;
    share.unfinished.store(range.end - range.first, std::memory_order_relaxed);
    share.unclaimed.store(range);
    share.worker.wake();
  }
  for (int thread = 0; thread < threads; ++thread) {
    while (run_one(*shares_[thread], thread == 0)) {
    }
  }
  for (int thread = 0; thread < threads; ++thread) {
    Share& share = *shares_[thread];
    share.caller.wait_until([&] { return share.unfinished.load() == 0; }, spin_);
  }
  if (!failed_.test()) return;
  failed_.clear();
  std::rethrow_exception(std::exchange(error_, nullptr));
}

}  // namespace pullback::detail
