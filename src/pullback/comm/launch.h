// Starting the ranks of a job, passing signals to them, and starting them again after a failure.
//
// The process that calls `launch` is the launcher. `job/protocol.h` describes how it controls the ranks.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace pullback::comm {

struct LaunchOptions {
  int ranks_per_host = 1;
  std::vector<std::string> hosts = {};  ///< Empty means this machine.
  std::string host_file = {};           ///< In Open MPI's format, instead of `hosts`.
  /// How often all ranks start again after one has failed. A job that a signal has stopped never does.
  int max_restarts = 0;
  /// The exit statuses by which a rank says that a restart would not help.
  std::vector<int> final_statuses = {};
  /// The seconds that ranks have to end after SIGINT, SIGTERM or SIGHUP. Without a limit, they have until one fails.
  std::optional<double> shutdown_timeout = 30;
  /// The seconds within which the ranks on `hosts` or in `host_file` must have started.
  double start_timeout = 60;
};

struct JobOutcome {
  int status = 0;                ///< That of the first rank that failed, as a shell gives it, or 0.
  int stopped_by = 0;            ///< The signal to this process that stopped the job, if any.
  std::string failure;           ///< If the job failed by itself, a sentence that says how.
  bool is_exit_of_rank = false;  ///< Whether a rank has exited with the status, and so could say why.
};

/// Runs `program` as every rank, and returns when the job is over. It also works as root and with more ranks than
/// cores.
///
/// Meanwhile it takes this process's signals and standard streams for the ranks. If standard output loses its reader,
/// they get SIGHUP, unless this process ignores SIGPIPE. Throws if the job needs mpirun and there is none.
JobOutcome run_job(const LaunchOptions& options, const std::vector<std::string>& program);

/// Runs the job, and ends this process as the job has ended.
[[noreturn]] void launch(const LaunchOptions& options, const std::vector<std::string>& program);

/// Whether `launch` or `run_job` has started this very process. Unlike `is_launched`, it also holds for a single rank.
bool is_supervised();

/// In a rank, how many times its job has been started again.
int restart_count();

/// Makes the kernel kill this process if its parent is killed. Ranks that mpirun starts directly need it.
void end_with_launcher();

}  // namespace pullback::comm
