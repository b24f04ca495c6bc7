// The lock that a thread holds while it records or runs a segment.
#pragma once

#include <atomic>
#include <thread>

namespace pullback::capture {

/// A recursive mutex that is taken for every op and is hardly ever contended. Its fast path is inline.
class SegmentMutex {
 public:
  bool try_lock() {
    const std::thread::id self = std::this_thread::get_id();
    std::thread::id owner = owner_.load(std::memory_order_relaxed);
    if (owner != self && (owner != std::thread::id() || !owner_.compare_exchange_strong(owner, self))) return false;
    ++depth_;
    return true;
  }

  void lock() {
    while (!try_lock()) std::this_thread::sleep_for(std::chrono::microseconds(20));
  }

  void unlock() {
    if (--depth_ == 0) owner_.store({}, std::memory_order_release);
  }

 private:
  std::atomic<std::thread::id> owner_;
  int depth_ = 0;
};

}  // namespace pullback::capture
