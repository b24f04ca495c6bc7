// How the launcher controls the ranks of a job.
//
//   launcher ── mpirun ──┬── supervisor ── rank
//                        └── supervisor ── rank      A single rank on this machine has no mpirun.
//
// A rank needs time to save when the job is stopped. But mpirun kills the ranks on SIGINT, SIGTERM and SIGHUP, and as
// soon as one of them fails. So mpirun starts a supervisor (src/supervisor) for each rank, and is told of neither.
//
// The launcher sends mpirun a harmless proxy signal, which reaches every supervisor. The first proxy makes them give
// their ranks the real signal, and a second one ends the job. Supervisors report back on standard error, which mpirun
// carries too, so the job needs no connection of its own.
//
// After a restart, ranks of the last attempt may live on where the network was cut. So each new supervisor first kills
// its predecessor and reports `waiting`. The ranks start only when all have done so, and the launcher sends `kGo`.
#pragma once

#include <array>
#include <chrono>
#include <csignal>
#include <string_view>

namespace pullback::comm::job {

struct Proxy {
  int meant;
  int proxy;
};

/// A rank is in its supervisor's process group, and so receives the proxies too. These are signals that it can ignore,
/// and that Python's `subprocess` leaves ignored in its children.
inline constexpr std::array<Proxy, 3> kProxies{{{SIGINT, SIGURG}, {SIGTERM, SIGVTALRM}, {SIGHUP, SIGPWR}}};
inline constexpr int kGo = SIGURG;
inline constexpr std::string_view kForwardedSignals = "SIGURG,SIGVTALRM,SIGPWR,SIGUSR1,SIGUSR2,SIGTSTP,SIGCONT";

/// A report is a line of this prefix, an `Event`, the rank and a number. The number is the world size, or for `ended`
/// the rank's status as `waitpid` gives it.
inline constexpr std::string_view kReportPrefix{"\0pullback-supervisor ", 21};
enum class Event : char { waiting = 'w', started = 's', ended = 'e' };

/// It holds the supervisor's process id.
inline constexpr const char* kSupervisorVariable = "PULLBACK_SUPERVISOR";
inline constexpr const char* kRestartCountVariable = "TORCHELASTIC_RESTART_COUNT";

/// How often the launcher and the supervisors look at the clock, and for the end of their parent.
inline constexpr int kTickMilliseconds = 100;

inline double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace pullback::comm::job
