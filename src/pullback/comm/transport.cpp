#include "pullback/comm/transport.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <utility>

#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include "pullback/base/error.h"
#include "pullback/base/platform/process.h"

namespace pullback::comm {
namespace {

void* mpi_symbol(const char* name) {
  static void* const library = [] {
    // Open MPI's plug-ins find its symbols only if they are global.
    void* found = dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL);
    if (found == nullptr) {
      fail("several ranks need Open MPI, which could not be loaded ({}). On Debian: apt-get install openmpi-bin",
           dlerror());
    }
    return found;
  }();
  void* address = dlsym(library, name);
  check(address != nullptr, "the MPI library has no {}", name);
  return address;
}

/// Looks up an MPI function in the loaded library, with the type that MPI's header declares.
#define PULLBACK_MPI(name) reinterpret_cast<decltype(&MPI_##name)>(mpi_symbol("MPI_" #name))

void check_mpi(int code) {
  if (code == MPI_SUCCESS) return;
  std::string text(MPI_MAX_ERROR_STRING, '\0');
  int length = 0;
  PULLBACK_MPI(Error_string)(code, text.data(), &length);
  fail("MPI has failed: {}", text.substr(0, length));
}

struct Mpi {
  Mpi() {
    int started = 0, threading = MPI_THREAD_SINGLE;
    PULLBACK_MPI(Initialized)(&started);
    started_here = started == 0;
    check_mpi(started_here ? PULLBACK_MPI(Init_thread)(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading)
                           : PULLBACK_MPI(Query_thread)(&threading));
    check(threading >= MPI_THREAD_SERIALIZED,
          "MPI has been started for one thread only. Leave that to Pullback, or ask MPI_Init_thread for "
          "MPI_THREAD_MULTIPLE");
    auto* const everyone = static_cast<MPI_Comm>(mpi_symbol("ompi_mpi_comm_world"));
    int* tag_bound = nullptr;
    int found = 0;
    check_mpi(PULLBACK_MPI(Comm_get_attr)(everyone, MPI_TAG_UB, static_cast<void*>(&tag_bound), &found));
    largest_tag = *tag_bound;
    // A communicator of its own keeps Pullback's tags apart from those of any other user of MPI.
    check_mpi(PULLBACK_MPI(Comm_dup)(everyone, &world));
    check_mpi(PULLBACK_MPI(Comm_dup)(everyone, &farewells));
    check_mpi(
        PULLBACK_MPI(Comm_set_errhandler)(world, static_cast<MPI_Errhandler>(mpi_symbol("ompi_mpi_errors_return"))));
    check_mpi(PULLBACK_MPI(Comm_rank)(world, &rank));
    check_mpi(PULLBACK_MPI(Comm_size)(world, &size));
  }

  decltype(&MPI_Isend) send = PULLBACK_MPI(Isend);
  decltype(&MPI_Irecv) receive = PULLBACK_MPI(Irecv);
  decltype(&MPI_Test) test = PULLBACK_MPI(Test);
  decltype(&MPI_Get_count) count = PULLBACK_MPI(Get_count);
  MPI_Datatype byte = static_cast<MPI_Datatype>(mpi_symbol("ompi_mpi_byte"));
  MPI_Comm world{};
  MPI_Comm farewells{};  ///< Carries one empty message from each rank that exits, which nobody receives.
  pid_t process = getpid();
  bool started_here = false;
  int rank = 0;
  int size = 1;
  int largest_tag = 0;
};

void (*before_mpi_ends)() = nullptr;

/// What `join_job` was given. It is never destroyed, because exit handlers read it.
const std::vector<int>* joined_processes = nullptr;

/// Tells the other ranks that this one is exiting. `MPI_Finalize` waits for all ranks, so a rank that is waiting for a
/// message from this one would otherwise hang until its timeout.
void leave(const Mpi& m) {
  if (joined_processes != nullptr) return;  // The others see it end, and one of them may never call `MPI_Finalize`.
  for (int rank = 0; rank < m.size; ++rank) {
    MPI_Request request{};
    if (rank != m.rank && m.send(nullptr, 0, m.byte, rank, 0, m.farewells, &request) == MPI_SUCCESS)
      PULLBACK_MPI(Request_free)(&request);
  }
  PULLBACK_MPI(Finalize)();
}

const Mpi& mpi() {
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

const Mpi& mpi_for_messages() {
  check(mpi().process == getpid(), "a forked child of a rank cannot communicate");
  return mpi();
}

}  // namespace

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
  check_mpi(m.send(
      data, static_cast<int>(bytes), m.byte, rank, tag, m.world, reinterpret_cast<MPI_Request*>(&made.request_)));
  return made;
}

Request Request::receive(int rank, int tag, std::byte* data, size_t bytes) {
  const Mpi& m = mpi_for_messages();
  Request made;
  check_mpi(m.receive(data, static_cast<int>(bytes), m.byte, rank == kAnyRank ? MPI_ANY_SOURCE : rank, tag, m.world,
                      reinterpret_cast<MPI_Request*>(&made.request_)));
  return made;
}

std::optional<Request::Status> Request::test() {
  const Mpi& m = mpi();
  int ended = 0, bytes = 0;
  MPI_Status status{};
  check_mpi(m.test(reinterpret_cast<MPI_Request*>(&request_), &ended, &status));
  if (ended == 0) return std::nullopt;
  request_ = nullptr;
  check_mpi(m.count(&status, m.byte, &bytes));
  return Status{status.MPI_SOURCE, bytes};
}

void Request::abandon() {
  if (!is_active()) return;
  auto* request = static_cast<MPI_Request>(std::exchange(request_, nullptr));
  PULLBACK_MPI(Cancel)(&request);
  PULLBACK_MPI(Request_free)(&request);
}

}  // namespace detail

#undef PULLBACK_MPI

}  // namespace pullback::comm
