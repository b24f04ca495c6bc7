#include "pullback/base/parallel.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>

#include "pullback/base/error.h"
#include "pullback/base/platform/cpu_quota.h"
#include "pullback/base/thread_team.h"

namespace pullback {
namespace {

constexpr int kMostThreads = 4096;

std::atomic<bool> pool_has_started = false;
bool pool_is_lost = false;

void note_pool_start() {
  if (!pool_has_started.load(std::memory_order_relaxed)) pool_has_started = true;
}

std::atomic<int>& thread_setting() {
  static std::atomic<int> threads = [] {
    // libgomp's pool does not survive a fork, and a child that waited for it would hang. One thread needs no pool.
    pthread_atfork(nullptr, nullptr, [] {
      thread_setting() = 1;
      pool_is_lost = pool_has_started;
    });
    if (std::getenv("OMP_NUM_THREADS") != nullptr) return omp_get_max_threads();
    // OpenMP knows which cores this process may use, but not its quota, nor that ranks share them.
    const int cores = std::min(omp_get_max_threads(), detail::cpu_quota().value_or(kMostThreads));
    const int ranks = detail::count_in_environment("OMPI_COMM_WORLD_LOCAL_SIZE").value_or(1);
    return std::clamp(cores / ranks, 1, detail::slurm_cores(ranks).value_or(kMostThreads));
  }();
  return threads;
}

}  // namespace

int num_threads() { return thread_setting().load(std::memory_order_relaxed); }

void set_num_threads(int count) {
  check(count > 0 && count <= kMostThreads, "set_num_threads: expected 1 to {} threads, got {}", kMostThreads, count);
  thread_setting() = pool_is_lost ? 1 : count;
}

int available_threads() { return omp_in_parallel() != 0 ? 1 : num_threads(); }

void parallel_region(int wanted, FunctionRef<void(int, int)> body) {
  const int threads = num_threads();
  if (wanted <= 1 || available_threads() == 1) {
    body(0, 1);
    return;
  }
  note_pool_start();
  std::exception_ptr error;
  std::atomic_flag failed;
  const auto guarded = [&](int thread, int team) {
    try {
      body(thread, team);
    } catch (...) {
      if (!failed.test_and_set()) error = std::current_exception();
    }
  };
#pragma omp parallel num_threads(std::min(wanted, threads))
  guarded(omp_get_thread_num(), omp_get_num_threads());
  if (error) std::rethrow_exception(error);
}

void parallel_barrier() {
#pragma omp barrier
}

LentThreads::LentThreads() : previous_(omp_get_max_threads()) {
  if (count_ > 1) note_pool_start();
  omp_set_num_threads(count_);
}

LentThreads::~LentThreads() { omp_set_num_threads(previous_); }

void detail::split_over_threads(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) {
  const int64_t pieces = std::min<int64_t>(count / std::max<int64_t>(grain, 1), kMostThreads);
  parallel_region(static_cast<int>(pieces), [&](int thread, int threads) {
    const int64_t begin = count * thread / threads;
    const int64_t end = count * (thread + 1) / threads;
    if (begin < end) body(begin, end);
  });
}

}  // namespace pullback
