// Ctrl-C as a request to stop at the next safe point.
#pragma once

#include <csignal>

namespace pullback::apps {

/// The signal that Slurm can send before a job's time is up, and that mpirun passes on without ending the ranks.
inline constexpr int kStopRequest = SIGUSR1;

/// While a guard exists, `kStopRequest`, SIGINT, SIGTERM and SIGHUP are recorded and do not end the process. A second
/// of the last three does end it, if it comes a second or more after the first. One that comes sooner counts as the
/// same request, because programs such as `timeout` deliver their signal twice. `kStopRequest` is never counted, since
/// Slurm's SIGTERM may follow it while the run saves. If SIGHUP was ignored, as under `nohup`, it stays so.
class InterruptGuard {
 public:
  InterruptGuard();
  InterruptGuard(const InterruptGuard&) = delete;
  InterruptGuard& operator=(const InterruptGuard&) = delete;
  ~InterruptGuard();

  /// The first signal that arrived, or 0.
  int signal() const;

 private:
  struct sigaction previous_interrupt_{};
  struct sigaction previous_terminate_{};
  struct sigaction previous_hangup_{};
  struct sigaction previous_request_{};
};

}  // namespace pullback::apps
