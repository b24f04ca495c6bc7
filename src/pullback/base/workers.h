// The threads that help a caller with its tasks.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>

#include "pullback/base/function_ref.h"

namespace pullback::detail {

inline constexpr int kMostThreads = 4096;

/// A worker is started when it is first needed, and never ends. Each thread is dealt a run of consecutive tasks, so
/// that it finds their data in its cache. One that has finished its own takes those that others have not begun. A
/// caller thus waits only for tasks that are under way, and never for a thread that the system has not given a core.
class Workers {
 public:
  /// Each worker calls `prepare(thread)` when it starts. The caller is thread 0. Idle workers go to sleep at once
  /// unless they may `spin` for a moment.
  Workers(void (*prepare)(int), bool spin);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() = delete;

  /// Runs `task(i)` for each i in [0, count) on `threads` threads, and rethrows the first exception. While the workers
  /// serve another caller, this thread runs all the tasks.
  void run(int count, int threads, FunctionRef<void(int)> task);

 private:
  struct Share;

  int start_workers(int threads);
  [[noreturn]] void serve(int thread);
  bool run_one(Share& share, bool is_own);

  void (*prepare_)(int);
  bool spin_;
  std::array<std::atomic<Share*>, kMostThreads> shares_ = {};
  alignas(64) std::mutex caller_;  ///< Held by the thread whose tasks are dealt.
  int started_ = 1;
  std::atomic_flag failed_;
  std::exception_ptr error_;
};

}  // namespace pullback::detail
