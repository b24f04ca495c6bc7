#include "pullback/comm/job/caught_signals.h"

#include <atomic>

namespace pullback::comm::job {
namespace {

std::atomic<int> queue_writer = -1;

void enqueue(int number) {
  const int error = errno;
  const auto byte = static_cast<unsigned char>(number);
  [[maybe_unused]] const ssize_t written = write(queue_writer, &byte, 1);
  errno = error;
}

}  // namespace

CaughtSignals::CaughtSignals() {
  int none = -1;
  check(queue_writer.compare_exchange_strong(none, queue_.writer()), "a process can run only one job at a time");
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGTSTP, SIGCHLD, SIGPIPE}) {
    sigaction(number, nullptr, &previous_[number]);
    if (number == SIGHUP && was_ignored(number)) continue;
    struct sigaction action{};
    action.sa_handler = number == SIGPIPE ? SIG_IGN : enqueue;
    sigaction(number, &action, nullptr);
  }
}

CaughtSignals::~CaughtSignals() {
  for (const auto& [number, action] : previous_) sigaction(number, &action, nullptr);
  queue_writer = -1;
}

int CaughtSignals::next() {
  for (unsigned char number = 0; read(queue_.reader(), &number, 1) == 1;) {
    if (number != SIGCHLD) return number;
  }
  return 0;
}

void CaughtSignals::reset_in_child() const {
  for (const auto& [number, action] : previous_) std::signal(number, SIG_DFL);
}

}  // namespace pullback::comm::job
