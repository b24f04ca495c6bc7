// Starting the ranks of a job.
#pragma once

#include <string>
#include <vector>

namespace pullback::comm {

struct LaunchOptions {
  int ranks_per_host = 1;
  std::vector<std::string> hosts = {};  ///< Empty means this machine.
  std::string host_file = {};           ///< In Open MPI's format, instead of `hosts`.
  bool quiet = false;  ///< Hides Open MPI 4's own report of a failed rank, which follows the rank's message.
};

/// The command line with which mpirun starts `program` as every rank. It also works as root and with more ranks than
/// cores. Throws if there is no mpirun, and says how to install it.
std::vector<std::string> launch_command(const LaunchOptions& options, const std::vector<std::string>& program);

/// Replaces this process with the `launch_command`.
[[noreturn]] void launch(const LaunchOptions& options, const std::vector<std::string>& program);

/// Makes the kernel kill this rank if its launcher is killed, so that no process is left behind.
void end_with_launcher();

}  // namespace pullback::comm
