// Starts the ranks of a run.
#pragma once

#include <cstdint>
#include <span>

namespace pullback::apps {

/// Runs this program with these arguments as every rank, and returns the job's exit status. It passes Ctrl-C on as a
/// request to stop, since mpirun itself would kill the ranks before they had saved.
int run_ranks(int64_t ranks, std::span<char*> arguments);

}  // namespace pullback::apps
