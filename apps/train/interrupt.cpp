#include "apps/train/interrupt.h"

#include <atomic>
#include <cstdint>
#include <ctime>

namespace pullback::apps {
namespace {

std::atomic<int> first_signal;
/// When the first signal other than `kStopRequest` came, or 0.
std::atomic<int64_t> interrupted_at_milliseconds;

void note_signal(int number) {
  if (first_signal == 0) first_signal = number;
  if (number == kStopRequest) return;
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC, &now);
  const int64_t milliseconds = now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
  if (interrupted_at_milliseconds == 0) {
    interrupted_at_milliseconds = milliseconds;
  } else if (milliseconds - interrupted_at_milliseconds >= 1000) {
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
}

}  // namespace

InterruptGuard::InterruptGuard() {
  first_signal = 0;
  interrupted_at_milliseconds = 0;
  struct sigaction action{};
  action.sa_handler = note_signal;
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGINT, &action, &previous_interrupt_);
  ::sigaction(SIGTERM, &action, &previous_terminate_);
  ::sigaction(kStopRequest, &action, &previous_request_);
  ::sigaction(SIGHUP, nullptr, &previous_hangup_);
  if (previous_hangup_.sa_handler != SIG_IGN) ::sigaction(SIGHUP, &action, nullptr);
}

InterruptGuard::~InterruptGuard() {
  ::sigaction(SIGINT, &previous_interrupt_, nullptr);
  ::sigaction(SIGTERM, &previous_terminate_, nullptr);
  ::sigaction(SIGHUP, &previous_hangup_, nullptr);
  ::sigaction(kStopRequest, &previous_request_, nullptr);
}

int InterruptGuard::signal() const { return first_signal; }

}  // namespace pullback::apps
