// Open MPI, which is loaded and started when a job of several ranks first needs it. Only `comm/` includes this.
#pragma once

#include <sys/types.h>

#include <shared_mutex>
#include <vector>

#define OMPI_SKIP_MPICXX
#include <mpi.h>

namespace pullback::comm::detail {

/// Throws if MPI is missing, and says how to install it.
void* mpi_symbol(const char* name);

/// Looks up an MPI function once, with the type that MPI's header declares.
#define PULLBACK_MPI(name)                                                                                        \
  [] {                                                                                                            \
    static const auto function = reinterpret_cast<decltype(&MPI_##name)>(comm::detail::mpi_symbol("MPI_" #name)); \
    return function;                                                                                              \
  }()

/// Throws unless `code` is MPI's success.
void check_mpi(int code);

struct Mpi {
  Mpi();

  MPI_Datatype byte = static_cast<MPI_Datatype>(mpi_symbol("ompi_mpi_byte"));
  // Copies of the world's communicator keep these uses apart from each other, and from any other user of MPI.
  MPI_Comm messages{};
  MPI_Comm farewells{};  ///< Carries one empty message from each rank that exits, which nobody receives.
  MPI_Comm parent{};     ///< The communicators of groups are made from it.
  pid_t process = 0;
  bool started_here = false;
  int rank = 0;
  int size = 1;
  int largest_tag = 0;
  std::vector<int> hosts;  ///< For each rank, the lowest rank on its machine.
  /// Held by each communication thread while it is inside MPI, so that MPI is not finalised under it.
  mutable std::shared_timed_mutex in_use;
};

/// Starts MPI at the first call.
const Mpi& mpi();

}  // namespace pullback::comm::detail
