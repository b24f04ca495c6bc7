#include "pullback/base/parallel.h"

#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "pullback/base/error.h"
#include "pullback/base/platform/cpu_quota.h"
#include "pullback/base/platform/numa.h"
#include "pullback/base/platform/threads.h"
#include "pullback/base/scoped.h"
#include "pullback/base/thread_team.h"
#include "pullback/base/workers.h"

namespace pullback {
namespace {

using detail::kMostThreads, detail::Workers;

constinit thread_local bool is_in_task = false;
constinit std::atomic<Workers*> started_workers = nullptr;
// OpenMP's threads do not survive a fork, and a child that waited for them would hang.
constinit std::atomic<bool> openmp_has_threads = false;
constinit bool openmp_threads_are_lost = false;

/// The cores that mpirun, or its daemon on this machine, may use. It makes each rank the leader of a process group.
std::optional<int> cores_of_launcher() {
  std::string status;
  std::getline(std::ifstream("/proc/" + std::to_string(getpgrp()) + "/stat"), status);
  // The state and the parent follow the program's name, which is in brackets.
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  char state = 0;
  pid_t launcher = 0;
  cpu_set_t cores;
  if (!(fields >> state >> launcher) || sched_getaffinity(launcher, sizeof(cores), &cores) != 0) return std::nullopt;
  return CPU_COUNT(&cores);
}

std::atomic<int>& thread_setting() {
  static std::atomic<int> threads = [] {
    // A forked child usually has many siblings, so it gets one thread. If it asks for more, it starts its own workers.
    pthread_atfork(nullptr, nullptr, [] {
      thread_setting() = 1;
      started_workers = nullptr;
      openmp_threads_are_lost = openmp_has_threads;
    });
    // OpenMP reads its variables, and knows which cores this process may use, but not its quota, nor that ranks share
    // them.
    const int usable = std::min({omp_get_max_threads(), omp_get_thread_limit(), kMostThreads});
    if (std::getenv("OMP_NUM_THREADS") != nullptr) return usable;
    const int ranks = detail::count_in_environment("OMPI_COMM_WORLD_LOCAL_SIZE").value_or(1);
    // The ranks divide their launcher's cores. A rank that is bound to some of those has its part already.
    const int shared = std::max(usable, ranks > 1 ? cores_of_launcher().value_or(0) : 0);
    const int share = std::min(shared, detail::cpu_quota().value_or(shared)) / ranks;
    return std::clamp(share, 1, std::min(usable, detail::slurm_cores(ranks).value_or(kMostThreads)));
  }();
  return threads;
}

/// If the user has asked for binding, OpenMP has bound the first thread to its first place, and a worker would inherit
/// that one place.
void prepare_worker(int thread) {
  is_in_task = true;
  if (const int places = omp_get_num_places(); places > 0 && omp_get_proc_bind() != omp_proc_bind_false) {
    const bool spreads = omp_get_proc_bind() == omp_proc_bind_spread && places > num_threads();
    const int place = (spreads ? thread * places / num_threads() : thread) % places;
    std::vector<int> cores(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cores.data());
    detail::bind_to_cores(cores);
  } else if (const auto nodes = detail::nodes_for_team(num_threads()); !nodes.empty()) {
    detail::bind_to_cores(detail::node_of_thread(thread, num_threads(), nodes).cores);
  }
}

Workers& workers() {
  if (Workers* started = started_workers.load(std::memory_order_acquire)) return *started;
  const char* policy = std::getenv("OMP_WAIT_POLICY");
  // If two threads get here at once, one set goes unused, and never starts a thread.
  auto* made = new Workers(prepare_worker, policy == nullptr || strcasecmp(policy, "passive") != 0);
  Workers* other = nullptr;
  return started_workers.compare_exchange_strong(other, made) ? *made : *other;
}

void run_tasks(int count, int threads, FunctionRef<void(int)> task) {
  const Scoped nested(is_in_task, true);
  if (Rehearsal* rehearsal = Rehearsal::current()) return rehearsal->run(count, task);
  workers().run(count, threads, task);
}

}  // namespace

int num_threads() { return thread_setting().load(std::memory_order_relaxed); }

void set_num_threads(int count) {
  check(count > 0 && count <= kMostThreads, "set_num_threads: expected 1 to {} threads, got {}", kMostThreads, count);
  thread_setting() = count;
}

int available_threads() { return is_in_task ? 1 : num_threads(); }

void parallel_region(int wanted, FunctionRef<void(int, int)> body) {
  const int parts = std::min(wanted, available_threads());
  if (parts <= 1) return body(0, 1);
  run_tasks(parts, parts, [&](int part) { body(part, parts); });
}

LentThreads::LentThreads(int count) : count_(openmp_threads_are_lost ? 1 : count), previous_(omp_get_max_threads()) {
  if (count_ > 1) openmp_has_threads = true;
  omp_set_num_threads(count_);
}

LentThreads::~LentThreads() { omp_set_num_threads(previous_); }

void detail::split_over_threads(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) {
  // Several tasks for each thread let a free core make up for a busy one. Each costs a claim, so they must be larger.
  constexpr int64_t kMostTasksPerThread = 8, kGrainsPerSpareTask = 4;
  const int64_t grains = count / std::max<int64_t>(grain, 1);
  const int64_t threads = std::min<int64_t>(grains, available_threads());
  if (threads <= 1) return body(0, count);
  const int64_t tasks = threads * std::clamp<int64_t>(grains / threads / kGrainsPerSpareTask, 1, kMostTasksPerThread);
  run_tasks(static_cast<int>(tasks), static_cast<int>(threads), [=](int task) {
    body(count * task / tasks, count * (task + 1) / tasks);
  });
}

}  // namespace pullback
