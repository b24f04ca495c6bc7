#include "pullback/comm/transport.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <ranges>
#include <utility>

#include "pullback/base/error.h"
#include "pullback/base/platform/process.h"
#include "pullback/comm/mpi_library.h"

namespace pullback::comm {
namespace {

using detail::Mpi, detail::mpi;

void (*before_mpi_ends)() = nullptr;

/// What `join_job` was given. It is never destroyed, because exit handlers read it.
const std::vector<int>* joined_processes = nullptr;

/// Tells the other ranks that this one is exiting. `MPI_Finalize` waits for all ranks, so a rank that is waiting for a
/// message from this one would otherwise hang until its timeout.
void leave(const Mpi& m) {
  if (joined_processes != nullptr) return;  // The others see it end, and one of them may never call `MPI_Finalize`.
  // If a collective is stuck, the launcher must end the job.
  if (!m.in_use.try_lock_for(std::chrono::seconds(5))) return;
  for (int rank = 0; rank < m.size; ++rank) {
    MPI_Request request{};
    if (rank != m.rank && PULLBACK_MPI(Isend)(nullptr, 0, m.byte, rank, 0, m.farewells, &request) == MPI_SUCCESS)
      PULLBACK_MPI(Request_free)(&request);
  }
  PULLBACK_MPI(Finalize)();
}

const Mpi& mpi_for_messages() {
  check(mpi().process == getpid(), "a forked child of a rank cannot communicate");
  return mpi();
}

}  // namespace

const Mpi& detail::mpi() {
  static const Mpi& state = *[] {
    const auto* made = new Mpi;
    on_exit(
        [](int status, void*) {
          if (status != 0 || mpi().process != getpid()) return;
          if (before_mpi_ends != nullptr) before_mpi_ends();
          if (mpi().started_here) leave(mpi());
        },
        nullptr);
    return made;
  }();
  return state;
}

std::string detail::mpi_version() {
  std::string text(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
  int length = 0;
  check_mpi(PULLBACK_MPI(Get_library_version)(text.data(), &length));
  return text.substr(0, text.find_first_of(std::string_view(",\n\0", 3)));
}

bool is_launched() {
  if (joined_processes != nullptr) return true;
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* size = std::getenv(name)) return std::string_view(size) != "1";
  }
  return false;
}

int world_rank() { return is_launched() ? mpi().rank : 0; }
int world_size() { return is_launched() ? mpi().size : 1; }

namespace detail {

void join_job(std::vector<int> processes) {
  check(std::cmp_equal(processes.size(), mpi().size), "join_job: got {} processes for {} ranks", processes.size(),
        mpi().size);
  joined_processes = new std::vector<int>(std::move(processes));
}

bool has_joined() { return joined_processes != nullptr; }

int host_of(int rank) { return mpi().hosts[rank]; }

int largest_tag() { return mpi().largest_tag; }

bool has_exited(int rank) {
  const Mpi& m = mpi_for_messages();
  if (rank == kAnyRank) {
    return std::ranges::all_of(
        std::views::iota(0, m.size), [&](int each) { return each == m.rank || has_exited(each); });
  }
  if (joined_processes != nullptr) return pullback::detail::has_ended((*joined_processes)[rank]);
  int found = 0;
  check_mpi(PULLBACK_MPI(Iprobe)(rank, 0, m.farewells, &found, MPI_STATUS_IGNORE));
  return found != 0;
}

void finish_at_exit(void (*before_end)()) { before_mpi_ends = before_end; }

Request Request::send(int rank, int tag, const std::byte* data, size_t bytes) {
  const Mpi& m = mpi_for_messages();
  Request made;
  check_mpi(PULLBACK_MPI(Isend)(
      data, static_cast<int>(bytes), m.byte, rank, tag, m.messages, reinterpret_cast<MPI_Request*>(&made.request_)));
  return made;
}

Request Request::receive(int rank, int tag, std::byte* data, size_t bytes) {
  const Mpi& m = mpi_for_messages();
  Request made;
  check_mpi(PULLBACK_MPI(Irecv)(data, static_cast<int>(bytes), m.byte, rank == kAnyRank ? MPI_ANY_SOURCE : rank, tag,
                                m.messages, reinterpret_cast<MPI_Request*>(&made.request_)));
  return made;
}

std::optional<Request::Status> Request::test() {
  const Mpi& m = mpi();
  int ended = 0, bytes = 0;
  MPI_Status status{};
  check_mpi(PULLBACK_MPI(Test)(reinterpret_cast<MPI_Request*>(&request_), &ended, &status));
  if (ended == 0) return std::nullopt;
  request_ = nullptr;
  check_mpi(PULLBACK_MPI(Get_count)(&status, m.byte, &bytes));
  return Status{status.MPI_SOURCE, bytes};
}

void Request::abandon() {
  if (!is_active()) return;
  auto* request = static_cast<MPI_Request>(std::exchange(request_, nullptr));
  PULLBACK_MPI(Cancel)(&request);
  PULLBACK_MPI(Request_free)(&request);
}

}  // namespace detail

}  // namespace pullback::comm
