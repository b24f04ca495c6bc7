// Callbacks into the host, which is the language that embeds the library. The Python bindings set them; the defaults
// suit a plain C++ program.
#pragma once

#include <cstdio>
#include <mutex>
#include <string>

#include "pullback/base/function_ref.h"

namespace pullback::detail {

struct Host {
  /// Runs work that is long or may block, with the host's lock (Python's GIL) released.
  void (*run_unlocked)(FunctionRef<void()> work) = [](FunctionRef<void()> work) { work(); };
  /// Runs work that may call the host, with the host's lock held. It may be called from within `run_unlocked`.
  void (*run_locked)(FunctionRef<void()> work) = [](FunctionRef<void()> work) { work(); };
  /// Takes or drops a reference to a tensor's host object, which is the host's object for that tensor.
  void (*hold_twin)(void* host_object, bool held) = nullptr;
  void (*warn)(const std::string& message) = [](const std::string& message) {
    std::fprintf(stderr, "%s\n", message.c_str());
  };
  /// Called now and then within `run_unlocked`, during a long wait. It throws if the user has interrupted the program.
  void (*check_signals)() = nullptr;
  /// Returns the user's call stack, for anomaly mode. If this is null, the C++ stack is used.
  std::string (*stack_trace)() = nullptr;
  /// The file and line of the user's code that is running, if that is known.
  std::string (*source_line)() = [] { return std::string(); };
};

extern constinit Host host;

/// Locks a mutex whose holder may be waiting for the host's lock. To avoid a deadlock, it releases the host's lock
/// while it waits.
template <class Mutex>
std::unique_lock<Mutex> lock_yielding(Mutex& mutex) {
  std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock) host.run_unlocked([&] { lock.lock(); });
  return lock;
}

}  // namespace pullback::detail
