#include "pullback/comm/launch.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <random>

#include "pullback/base/error.h"
#include "pullback/base/platform/cpu_quota.h"
#include "pullback/base/platform/process.h"
#include "pullback/comm/job/attempt.h"
#include "pullback/comm/job/protocol.h"
#include "pullback/comm/transport.h"

namespace pullback::comm {
namespace {

constexpr int kFirstPauseSeconds = 5;
constexpr int kLongestPauseSeconds = 60;

void tell(const std::string& message) { std::fprintf(stderr, "pullback: %s\n", message.c_str()); }

std::string new_job_name() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

/// Returns early with the number of a signal, if one comes. There are no ranks that could take it.
int pause_for(int seconds, job::CaughtSignals& signals) {
  const double until = job::seconds_now() + seconds;
  do {
    while (const int number = signals.next()) {
      if (number != SIGTSTP) return number;
      std::raise(SIGSTOP);
    }
    pollfd wanted = signals.wanted();
    if (seconds > 0) poll(&wanted, 1, job::kTickMilliseconds);
  } while (job::seconds_now() < until);
  return 0;
}

}  // namespace

JobOutcome run_job(const LaunchOptions& options, const std::vector<std::string>& program) {
  check<ValueError>(!program.empty(), "a job needs a program to run");
  check<ValueError>(options.max_restarts >= 0, "max_restarts must not be negative, got {}", options.max_restarts);
  check<ValueError>(options.shutdown_timeout.value_or(0) >= 0 && options.start_timeout > 0,
                    "shutdown_timeout must not be negative, and start_timeout must be positive");
  check(!is_launched(), "this process is already a rank of a job, and cannot launch another");
  check(!is_supervised() || job::needs_mpirun(options),
        "this process is already the one rank of a job; launch only if comm::is_supervised() is false");
  std::fflush(nullptr);
  const std::string name = new_job_name();
  job::CaughtSignals signals;
  for (int restart = 0, pause = 0;; ++restart) {
    job::Attempt attempt(options, job::job_command(options, program, name, restart), signals);
    JobOutcome outcome = attempt.wait();
    const bool is_final = outcome.failure.empty() || std::ranges::count(options.final_statuses, outcome.status) > 0;
    if (is_final || restart == options.max_restarts) return outcome;
    // A host that is out of reach would otherwise use up all restarts at once.
    pause = attempt.has_started() ? 0 : std::clamp(2 * pause, kFirstPauseSeconds, kLongestPauseSeconds);
    tell(fmt::format("{}; restart {} of {}{}", outcome.failure, restart + 1, options.max_restarts,
                     pause > 0 ? fmt::format(" in {} s", pause) : ""));
    if (const int number = pause_for(pause, signals)) return {.status = 128 + number, .stopped_by = number};
  }
}

void launch(const LaunchOptions& options, const std::vector<std::string>& program) {
  const JobOutcome outcome = run_job(options, program);
  if (!outcome.failure.empty()) tell(outcome.failure);
  if (outcome.stopped_by != 0 && outcome.status == 128 + outcome.stopped_by) {
    // A shell leaves the loop or script that started the job only if the job dies of the signal.
    std::signal(outcome.stopped_by, SIG_DFL);
    std::raise(outcome.stopped_by);
  }
  std::_Exit(outcome.status);
}

bool is_supervised() { return pullback::detail::count_in_environment(job::kSupervisorVariable) == getppid(); }

int restart_count() { return pullback::detail::count_in_environment(job::kRestartCountVariable).value_or(0); }

void end_with_launcher() { pullback::detail::die_with_parent(); }

}  // namespace pullback::comm
