#include "pullback/comm/mpi_library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>

#include "pullback/base/error.h"
#include "pullback/comm/job/rank_variables.h"

namespace pullback::comm::detail {
namespace {

std::vector<int> first_ranks_of_hosts(const Mpi& m) {
  MPI_Comm host{};
  int first = m.rank;
  std::vector<int> firsts(m.size);
  check_mpi(PULLBACK_MPI(Comm_split_type)(
      m.parent, MPI_COMM_TYPE_SHARED, m.rank, static_cast<MPI_Info>(mpi_symbol("ompi_mpi_info_null")), &host));
  check_mpi(PULLBACK_MPI(Bcast)(&first, sizeof(int), m.byte, 0, host));
  check_mpi(PULLBACK_MPI(Comm_free)(&host));
  check_mpi(PULLBACK_MPI(Allgather)(&first, sizeof(int), m.byte, firsts.data(), sizeof(int), m.byte, m.parent));
  return firsts;
}

}  // namespace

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

void check_mpi(int code) {
  if (code == MPI_SUCCESS) return;
  std::string text(MPI_MAX_ERROR_STRING, '\0');
  int length = 0;
  PULLBACK_MPI(Error_string)(code, text.data(), &length);
  fail("MPI has failed: {}", text.substr(0, length));
}

Mpi::Mpi() : process(getpid()) {
  int started = 0, threading = MPI_THREAD_SINGLE;
  PULLBACK_MPI(Initialized)(&started);
  started_here = started == 0;
  check(
      !started_here || !job::lacks_slurm_mpi(),
      "srun has started these ranks in a way that lets MPI find none of the others. Use `srun --mpi=pmix`, or another "
      "type from `srun --mpi=list` that your Open MPI was built for");
  // A communication thread shares its core with the computation, so it must not spin while it waits.
  if (started_here) setenv("OMPI_MCA_mpi_yield_when_idle", "1", 0);
  check_mpi(started_here ? PULLBACK_MPI(Init_thread)(nullptr, nullptr, MPI_THREAD_MULTIPLE, &threading)
                         : PULLBACK_MPI(Query_thread)(&threading));
  check(threading == MPI_THREAD_MULTIPLE,
        "MPI has not been started for calls from several threads. Leave that to Pullback, or ask MPI_Init_thread for "
        "MPI_THREAD_MULTIPLE");
  auto* const everyone = static_cast<MPI_Comm>(mpi_symbol("ompi_mpi_comm_world"));
  int* tag_bound = nullptr;
  int found = 0;
  check_mpi(PULLBACK_MPI(Comm_get_attr)(everyone, MPI_TAG_UB, static_cast<void*>(&tag_bound), &found));
  largest_tag = *tag_bound;
  for (MPI_Comm* copy : {&messages, &farewells, &parent}) {
    check_mpi(PULLBACK_MPI(Comm_dup)(everyone, copy));
    check_mpi(
        PULLBACK_MPI(Comm_set_errhandler)(*copy, static_cast<MPI_Errhandler>(mpi_symbol("ompi_mpi_errors_return"))));
  }
  check_mpi(PULLBACK_MPI(Comm_rank)(messages, &rank));
  check_mpi(PULLBACK_MPI(Comm_size)(messages, &size));
  hosts = first_ranks_of_hosts(*this);
}

}  // namespace pullback::comm::detail
