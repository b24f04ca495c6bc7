#include "pullback/distributed/checkpoint/pending_saves.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <map>

#include "pullback/base/platform/threads.h"
#include "pullback/core/host.h"
#include "pullback/distributed/collectives/collectives.h"

namespace pullback::distributed::detail {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;
using Saves = std::vector<std::shared_future<void>>;

constexpr auto kPatienceAfterFailure = std::chrono::seconds(10);
/// The number of the duplicate that saves use. It is fixed, since ranks may make their other duplicates before their
/// first save or after it.
constexpr int64_t kDuplicateForSaves = int64_t{1} << 30;

std::atomic<Clock::time_point> end_of_patience = Clock::time_point::max();

void check_patience() {
  check(Clock::now() < end_of_patience.load(), "this process has failed before all ranks had started to save");
}

/// The same for all paths that lead to one folder, whether or not it exists yet.
fs::path identity_of(const fs::path& folder) {
  std::error_code error;
  const fs::path whole = fs::current_path(error) / folder, real = fs::weakly_canonical(whole, error);
  return ((error ? whole : real) / "").lexically_normal();
}

/// The handle and the context. Duplicates share a handle, and `Group::self` has the world's context.
using GroupKey = std::pair<int64_t, uint64_t>;

struct PendingSaves {
  struct Save {
    fs::path folder;
    GroupKey group;
    std::shared_future<void> end;
    pid_t process = getpid();
  };

  /// Never destroyed: it is used while the process ends.
  static PendingSaves& instance() {
    static PendingSaves& all = *new PendingSaves;
    return all;
  }

  /// The caller holds the mutex.
  Saves running(FunctionRef<bool(const Save&)> matters) {
    // A forked child has none of the threads.
    std::erase_if(saves, [](const Save& save) {
      return save.process != getpid() || save.end.wait_for(Clock::duration(0)) == std::future_status::ready;
    });
    Saves found;
    for (const Save& save : saves) {
      if (matters(save)) found.push_back(save.end);
    }
    return found;
  }

  std::mutex mutex;
  std::vector<Save> saves;
  std::map<GroupKey, GroupState> duplicates;  ///< One save at a time uses each.
};

Saves running_saves(FunctionRef<bool(const PendingSaves::Save&)> matters) {
  const std::scoped_lock lock(PendingSaves::instance().mutex);
  return PendingSaves::instance().running(matters);
}

void finish_saves_at_exit(int status, void* /*unused*/) {
  if (status != 0) limit_waits_for_other_ranks();
  for (const auto& save : running_saves([](const auto&) { return true; })) save.wait();
}

void run_save(const fs::path& folder, Group group, const std::function<void(Group)>& save) {
  try {
    if (group.size() > 1) start({Collective::barrier, group}).wait(check_patience);
    save(group);
  } catch (const std::exception& error) {
    // The program may never look at the future.
    if (group.rank() == 0) fmt::print(stderr, "pullback: saving in {} has failed: {}\n", folder.native(), error.what());
    throw;
  }
}

}  // namespace

std::shared_future<void> start_save(const fs::path& folder, Group group, std::function<void(Group)> save) {
  check<ValueError>(group.is_member(), "this rank is not part of the group that saves the checkpoint");
  const fs::path identity = identity_of(folder);
  const uint64_t context = group.state().context;
  const GroupKey key{group.state().handle, context};
  PendingSaves& all = PendingSaves::instance();
  const std::scoped_lock lock(all.mutex);
  if (!all.duplicates.contains(key)) {
    GroupState original{.ranks = group.ranks(), .rank = group.rank(), .timeout = group.timeout(), .context = context};
    original.duplicates = kDuplicateForSaves - 1;
    all.duplicates.emplace(key, original.duplicate());
  }
  const Group duplicate(all.duplicates.at(key));
  Saves earlier = all.running([&](const auto& other) { return other.group == key || other.folder == identity; });
  const auto task = std::make_shared<std::packaged_task<void()>>(
      [=, timeout = group.timeout(), earlier = std::move(earlier), save = std::move(save)]() mutable {
        // The future keeps this function alive, so it lets go of what it holds.
        const std::function<void(Group)> own = std::exchange(save, {});
        for (const auto& other : std::exchange(earlier, {})) other.wait();
        duplicate.set_timeout(timeout);
        run_save(folder, duplicate, own);
      });
  std::shared_future<void> end = task->get_future();
  check(pullback::detail::start_detached_thread([task] { (*task)(); }), "cannot start the thread that saves");
  all.saves.push_back({identity, key, end});
  // Exit handlers run last first, so one for each save runs before MPI's, whenever that has been started.
  on_exit(finish_saves_at_exit, nullptr);
  return end;
}

void wait_for_saves(const fs::path& folder) {
  const fs::path identity = identity_of(folder);
  const auto& host = pullback::detail::host;
  for (const auto& save : running_saves([&](const auto& each) { return each.folder == identity; })) {
    host.run_unlocked([&] {
      while (save.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
        if (host.check_signals != nullptr) host.check_signals();
      }
    });
  }
}

void limit_waits_for_other_ranks() {
  Clock::time_point never = Clock::time_point::max();
  end_of_patience.compare_exchange_strong(never, Clock::now() + kPatienceAfterFailure);
}

}  // namespace pullback::distributed::detail
