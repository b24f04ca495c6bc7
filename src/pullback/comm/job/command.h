// The command that starts the ranks of a job.
#pragma once

#include <string>
#include <vector>

#include "pullback/comm/launch.h"

namespace pullback::comm::job {

struct Command {
  std::vector<std::string> words;
  std::vector<std::string> variables;  ///< The whole environment, each as NAME=VALUE.
};

bool spans_hosts(const LaunchOptions& options);
bool needs_mpirun(const LaunchOptions& options);

/// The command line with which mpirun starts `program` as every rank. Throws if there is no mpirun, and says how to
/// install it.
std::vector<std::string> mpirun_command(const LaunchOptions& options, const std::vector<std::string>& program);

/// The command that starts a supervisor for each rank. All attempts of a job have the same `name`.
Command job_command(const LaunchOptions& options, const std::vector<std::string>& program, const std::string& name,
                    int restart);

}  // namespace pullback::comm::job
