// Starting threads, binding them to cores, and letting them sleep.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace pullback::detail {

/// Starts a thread that receives no signals from outside. Returns false if the system refuses.
bool start_detached_thread(std::function<void()> body);

/// The cores on which this thread may run.
std::vector<int> allowed_cores();
void bind_to_cores(std::span<const int> cores);

/// Sleeps if `word` has this value, until `wake_sleeper` is called on it. It may also return for no reason.
/// `std::atomic::wait` would spin first.
void sleep_while(const std::atomic<uint32_t>& word, uint32_t value);
void wake_sleeper(const std::atomic<uint32_t>& word);

/// Tells the processor that this is a loop that only waits.
inline void relax_core() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

}  // namespace pullback::detail
