// The process between mpirun and one rank: `pullback-supervisor JOB RESTART MAX_RESTARTS COLUMNS PROGRAM...`.
//
// `pullback/comm/job/protocol.h` says why it exists. It does not load the library, so it is small and starts at once.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "pullback/comm/job/protocol.h"
#include "pullback/comm/job/rank_variables.h"
#include "pullback/comm/job/relay.h"
#include "supervisor/predecessor.h"

namespace pullback::supervisor {
namespace {

using namespace comm::job;

[[noreturn]] void give_up(const std::string& what, int status = 1) {
  std::fprintf(stderr, "pullback: error: cannot %s: %s\n", what.c_str(), std::strerror(errno));
  _exit(status);
}

class Supervisor {
 public:
  Supervisor() {
    if (getpgrp() != getpid()) setpgid(0, 0);
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, nullptr);
    std::signal(SIGCHLD, SIG_DFL);
    signals_ = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
    if (signals_ < 0) give_up("watch for signals");
  }

  const RankPlace& place() const { return place_; }

  void wait_for_other_supervisors() {
    report(Event::waiting, place_.size);
    while (next_signal() != kGo) {
    }
  }

  /// mpirun gives every rank a terminal. The rank keeps it only if the launcher has one, as `columns` says.
  void start(char** program, int columns) {
    std::array<int, 2> ends{-1, -1};
    if (columns >= 0) {
      const winsize size{.ws_col = static_cast<unsigned short>(columns)};
      if (winsize own{}; ioctl(STDOUT_FILENO, TIOCGWINSZ, &own) == 0 && own.ws_col == 0)
        ioctl(STDOUT_FILENO, TIOCSWINSZ, &size);
    } else if (isatty(STDOUT_FILENO) != 0 && pipe2(ends.data(), O_CLOEXEC) != 0) {
      give_up("make a pipe");
    }
    report(Event::started, place_.size);
    const pid_t supervisor = getpid();
    rank_ = fork();
    if (rank_ < 0) give_up("start a rank");
    if (rank_ == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (getppid() != supervisor) _exit(1);
      if (ends[1] >= 0) dup2(ends[1], STDOUT_FILENO);
      become(program);
    }
    if (ends[1] >= 0) close(ends[1]);
    output_ = Relay(ends[0], STDOUT_FILENO);
  }

  /// Only a rank that succeeds while the job runs lets its supervisor leave. mpirun must not see any other end.
  [[noreturn]] void watch() {
    bool is_stopping = false;
    double next_report = 0;
    while (true) {
      const int number = next_signal();
      if (const auto* found = std::ranges::find(kProxies, number, &Proxy::proxy); found != kProxies.end()) {
        if (is_stopping) end();
        is_stopping = true;
        killpg(0, found->meant);
      }
      if (int status = 0; !status_ && waitpid(rank_, &status, WNOHANG) == rank_) status_ = status;
      if (!status_ || !output_.is_idle()) continue;
      // Other ranks' output can cut a report in two on its way, so it is repeated.
      if (seconds_now() >= next_report) {
        report(Event::ended, *status_);
        next_report = seconds_now() + 1;
      }
      if (*status_ == 0 && !is_stopping && output_.has_ended()) _exit(0);
    }
  }

 private:
  [[noreturn]] static void become(char** program) {
    for (const auto& [meant, proxy] : kProxies) {
      std::signal(meant, SIG_DFL);
      std::signal(proxy, SIG_IGN);
    }
    std::signal(SIGPIPE, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    execvp(program[0], program);
    give_up(std::string("run ") + program[0], 127);
  }

  void report(Event event, int number) {
    const std::string line = std::string(kReportPrefix) + static_cast<char>(event) + ' ' + std::to_string(place_.rank) +
                             ' ' + std::to_string(number) + '\n';
    if (write(STDERR_FILENO, line.data(), line.size()) < 0 && errno == EPIPE) end();
  }

  /// Passes on some of the rank's output, and returns a signal or, after a moment, 0.
  int next_signal() {
    std::array events{pollfd{signals_, POLLIN, 0}, output_.wanted()};
    poll(events.data(), events.size(), kTickMilliseconds);
    if (getppid() != parent_) end();
    output_.put(output_.advance());
    signalfd_siginfo caught{};
    return read(signals_, &caught, sizeof(caught)) > 0 ? static_cast<int>(caught.ssi_signo) : 0;
  }

  /// Kills the rank and its children. The supervisor leaves their group if it can, so that mpirun sees it end well.
  [[noreturn]] void end() {
    if (rank_ > 0 && !status_) {
      kill(rank_, SIGKILL);
      waitpid(rank_, nullptr, 0);
    }
    setpgid(0, getpgid(parent_));
    killpg(getpid(), SIGKILL);
    _exit(0);
  }

  RankPlace place_ = launched_place();
  pid_t parent_ = getppid();
  pid_t rank_ = 0;
  std::optional<int> status_;
  int signals_;
  Relay output_{-1, STDOUT_FILENO};
};

}  // namespace
}  // namespace pullback::supervisor

int main(int argc, char** argv) {
  namespace job = pullback::comm::job;
  namespace supervisor = pullback::supervisor;
  if (argc < 6) {
    std::fputs("pullback-supervisor is started by Pullback's launcher; use `pullback run`\n", stderr);
    return 2;
  }
  const char *name = argv[1], *restart = argv[2], *max_restarts = argv[3], *columns = argv[4];
  supervisor::Supervisor own;
  setenv(job::kSupervisorVariable, std::to_string(getpid()).c_str(), 1);
  setenv(job::kRestartCountVariable, restart, 1);
  setenv("TORCHELASTIC_MAX_RESTARTS", max_restarts, 1);
  setenv("TORCHELASTIC_RUN_ID", name, 1);
  // UCX, which some builds of Open MPI load, would take SIGHUP as a request for more logging.
  setenv("UCX_DEBUG_SIGNO", "0", 0);
  for (const auto& [variable, value] : job::rank_variables(own.place())) setenv(variable.c_str(), value.c_str(), 1);

  const std::string rank = std::to_string(own.place().rank);
  if (std::atoi(max_restarts) > 0 && !supervisor::replace_predecessor(std::string("pullback-") + name + '-' + rank))
    supervisor::give_up("take the place of the earlier rank " + rank);
  if (std::atoi(restart) > 0) own.wait_for_other_supervisors();
  own.start(argv + 5, std::atoi(columns));
  own.watch();
}
