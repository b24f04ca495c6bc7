// Ctrl-C as a request to stop at the next safe point.
#pragma once

#include <csignal>

namespace pullback::apps {

/// The signal that asks ranks to stop, which mpirun passes on without ending them.
inline constexpr int kStopRequest = SIGUSR1;

/// While one lives, that, SIGINT, SIGTERM and SIGHUP are noted instead of ending the process. One that comes a second
/// or more after the first does end it; sooner, it is taken for the same request, which `timeout` for one delivers
/// twice. SIGHUP stays ignored if it is, as under `nohup`.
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
