// Keeps deferred ops in order with what other threads do. If a thread needs memory that another thread's deferred ops
// read or write, it runs that other thread's segment itself.
#pragma once

#include <thread>

#include "pullback/base/scoped.h"
#include "pullback/compiler/capture/lazy_saved_tensor.h"

namespace pullback::capture {

class Capture;

/// Makes a capture known to other threads for as long as this lives.
class OpenCapture {
 public:
  explicit OpenCapture(Capture& capture);
  OpenCapture(const OpenCapture&) = delete;
  OpenCapture& operator=(const OpenCapture&) = delete;
  ~OpenCapture();

  /// Whether no other capture is open, on any thread.
  static bool is_alone();

  std::unique_lock<SegmentMutex> lock() const;
  std::shared_ptr<SegmentMutex> mutex() const { return {shared_, &shared_->mutex}; }

  struct Shared {
    SegmentMutex mutex;
    Capture* capture = nullptr;  ///< Null once it has ended.
    std::thread::id thread = std::this_thread::get_id();
  };

 private:
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

/// Marks a scope in which this thread holds a segment's mutex, and so must not wait for another. `flush_other_threads`
/// does nothing within it, because the segment's inputs were settled when they were recorded.
struct FlushedScope : Scoped<bool> {
  FlushedScope();
};

}  // namespace pullback::capture
