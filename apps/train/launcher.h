// Starts the ranks of a run, and lets them continue that run after a restart.
#pragma once

#include <span>

#include "apps/train/command.h"

namespace pullback::apps {

/// The exit status for a bad command line, which no restart can mend.
inline constexpr int kUsageStatus = 2;

/// Whether this process must start ranks, and not train itself.
bool needs_launcher(const TrainRequest& request);

/// Runs this program with these arguments as every rank, and returns the job's exit status.
int run_ranks(const TrainRequest& request, std::span<char*> arguments);

/// The request, with --resume in place of --overwrite if an earlier attempt of this job has begun the run in --out.
TrainRequest after_restart(TrainRequest request);

}  // namespace pullback::apps
