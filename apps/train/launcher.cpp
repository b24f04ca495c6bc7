#include "apps/train/launcher.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "apps/run/run_folder.h"
#include "apps/run/run_record.h"
#include "pullback/pullback.h"

namespace pullback::apps {
namespace {

constexpr int64_t kMostRanksOnMachine = 1024;

/// It changes when a run begins in the folder or replaces the one there. A restart must not resume any other run.
std::string stamp_of_run(const std::filesystem::path& folder) {
  std::error_code missing;
  const auto written = std::filesystem::last_write_time(folder / kRecordFileName, missing);
  return missing ? "none" : fmt::format("at{}", written.time_since_epoch().count());
}

comm::LaunchOptions options_for(const TrainRequest& request) {
  const int64_t ranks = request.parallelism.ranks(), hosts = std::max<int64_t>(std::ssize(request.job.hosts), 1);
  check<UsageError>(
      ranks % hosts == 0, "these flags ask for {} ranks, which {} hosts cannot share equally", ranks, hosts);
  check<UsageError>(ranks / hosts <= kMostRanksOnMachine,
                    "these flags ask for {} ranks, but one machine can start at most {}", ranks, kMostRanksOnMachine);
  // A step and a checkpoint take as long as they take, so a stop has no time limit.
  return {.ranks_per_host = static_cast<int>(ranks / hosts),
          .hosts = request.job.hosts,
          .max_restarts = request.job.max_restarts,
          .final_statuses = {kUsageStatus},
          .shutdown_timeout = std::nullopt};
}

std::vector<std::string> rank_command(const TrainRequest& request, std::span<char*> arguments) {
  std::vector<std::string> program{pullback::detail::own_program()};
  if (!request.job.hosts.empty() && !request.job.python.empty()) {
    // The rendered examples are in this machine's memory, so each rank renders them again.
    program = {request.job.python, "-m", "pullback"};
    const auto is_command = [](std::string_view word) { return word == "train"; };
    arguments = {std::ranges::find_if(arguments, is_command), arguments.end()};
  }
  program.insert(program.end(), arguments.begin(), arguments.end());
  // Every attempt must use the folder that the first one chooses.
  const std::filesystem::path out = folder_of(request);
  finish_interrupted_overwrite(out);
  program.insert(program.end(), {"--out", out, "--earlier-run", stamp_of_run(out)});
  return program;
}

}  // namespace

bool needs_launcher(const TrainRequest& request) {
  const JobFlags& job = request.job;
  if (request.show_data || job.earlier_run) return false;
  const bool has_own_flags = job.max_restarts > 0 || !job.hosts.empty();
  check<UsageError>(!comm::is_launched() || !has_own_flags,
                    "mpirun or srun has already started the ranks, so leave out --hosts and --max-restarts");
  return !comm::is_launched() && (request.parallelism.ranks() > 1 || has_own_flags);
}

int run_ranks(const TrainRequest& request, std::span<char*> arguments) {
  const comm::LaunchOptions options = options_for(request);
  // Several ranks never read standard input, so it is left to whatever follows in the shell.
  if (request.parallelism.ranks() > 1) ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  const comm::JobOutcome outcome = comm::run_job(options, rank_command(request, arguments));
  if (outcome.status == 128 + outcome.stopped_by || outcome.status == 0) return outcome.status;
  // A rank that exits with a status of its own has said why.
  if (outcome.is_exit_of_rank) return outcome.status;
  fail("{}; continue from the last checkpoint with --resume",
       outcome.failure.empty() ? "a rank was killed while the run stopped" : outcome.failure);
}

TrainRequest after_restart(TrainRequest request) {
  const std::optional<std::string>& earlier = request.job.earlier_run;
  if (earlier && comm::restart_count() > 0 && stamp_of_run(request.out) != *earlier) {
    request.resume = true;
    request.overwrite = false;
  }
  return request;
}

}  // namespace pullback::apps
