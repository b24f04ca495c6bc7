// What an embedding language needs to be told. Without one, nothing here has any effect.
#pragma once

#include <cstdio>
#include <mutex>
#include <string>

#include "pullback/base/function_ref.h"

namespace pullback::detail {

struct Host {
  /// Runs work that is long or may block, letting the host's other threads go on.
  void (*run_unlocked)(FunctionRef<void()> work) = [](FunctionRef<void()> work) { work(); };
  /// Runs work that may call the host, also from within `run_unlocked`.
  void (*run_locked)(FunctionRef<void()> work) = [](FunctionRef<void()> work) { work(); };
  /// Takes or drops a reference to a tensor's twin object.
  void (*hold_twin)(void* twin, bool held) = nullptr;
  void (*warn)(const std::string& message) = [](const std::string& message) {
    std::fprintf(stderr, "%s\n", message.c_str());
  };
  /// Called now and then within `run_unlocked`, during a long wait. It throws if the user has interrupted the program.
  void (*check_signals)() = nullptr;
  /// The user's call stack, for anomaly mode. Null means the native one.
  std::string (*stack_trace)() = nullptr;
  /// The file and line of the user's code that is running, if that is known.
  std::string (*source_line)() = [] { return std::string(); };
};

extern constinit Host host;

/// Locks a mutex whose holder may need the host, and so lets the host's other threads go on while it waits.
template <class Mutex>
std::unique_lock<Mutex> lock_yielding(Mutex& mutex) {
  std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock) host.run_unlocked([&] { lock.lock(); });
  return lock;
}

}  // namespace pullback::detail
