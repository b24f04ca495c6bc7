// The launcher's signals, as a queue.
#pragma once

#include <poll.h>

#include <csignal>
#include <map>

#include "pullback/comm/job/pipe.h"

namespace pullback::comm::job {

/// While it exists, the signals that are meant for the ranks are queued, and SIGPIPE has no effect. If SIGHUP was
/// ignored, as under `nohup`, it stays so. A process has one at a time.
class CaughtSignals {
 public:
  CaughtSignals();
  CaughtSignals(const CaughtSignals&) = delete;
  CaughtSignals& operator=(const CaughtSignals&) = delete;
  ~CaughtSignals();

  /// It becomes ready when a signal comes, or a child ends.
  pollfd wanted() const { return {queue_.reader(), POLLIN, 0}; }
  /// The oldest signal in the queue, or 0.
  int next();

  bool was_ignored(int number) const { return previous_.at(number).sa_handler == SIG_IGN; }

  /// Gives the signals their default effect. A forked child may call it.
  void reset_in_child() const;

 private:
  Pipe queue_{O_NONBLOCK};
  std::map<int, struct sigaction> previous_;
};

}  // namespace pullback::comm::job
