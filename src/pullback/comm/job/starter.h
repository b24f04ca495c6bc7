// The launcher's child: mpirun, or the supervisor of a single rank.
#pragma once

#include <sys/types.h>

#include <optional>

#include "pullback/comm/job/caught_signals.h"
#include "pullback/comm/job/command.h"
#include "pullback/comm/job/pipe.h"

namespace pullback::comm::job {

/// It runs in a session of its own, so that the terminal's signals reach only the launcher. It does not outlive this.
class Starter {
 public:
  Starter(Command command, bool is_mpirun, const CaughtSignals& signals);
  Starter(const Starter&) = delete;
  Starter& operator=(const Starter&) = delete;
  ~Starter();

  /// The launcher's ends of the child's standard streams. `input` is closed if the child reads the launcher's own.
  Pipe input, output, errors;

  /// Sends a signal to each supervisor and its rank. It would be fatal to an mpirun that has not started them yet.
  void forward(int number) const;
  /// Makes it end the supervisors that it has started so far, and itself.
  void abort() const;
  void kill() const;

  /// Once it has ended, its status as `waitpid` gives it.
  std::optional<int> status();

 private:
  bool is_mpirun_;
  pid_t process_;
  std::optional<int> status_;
};

}  // namespace pullback::comm::job
