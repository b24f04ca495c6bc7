#include "pullback/compiler/capture/threads.h"

#include "pullback/compiler/capture/capture.h"
#include "pullback/core/host.h"

namespace pullback {
namespace capture {
namespace {

using SharedCaptures = std::vector<std::shared_ptr<OpenCapture::Shared>>;

constinit std::mutex open_captures_mutex;
constinit std::atomic<size_t> open_capture_count = 0;
constinit thread_local bool is_settled = false;

/// It is never destroyed, because threads may outlive `main`.
SharedCaptures& open_captures() {
  static auto& captures = *new SharedCaptures;
  return captures;
}

SharedCaptures captures_of_other_threads() {
  SharedCaptures others;
  const std::scoped_lock lock(open_captures_mutex);
  std::ranges::copy_if(open_captures(), std::back_inserter(others), [](const auto& each) {
    return each->thread != std::this_thread::get_id();
  });
  return others;
}

}  // namespace

OpenCapture::OpenCapture(Capture& capture) {
  shared_->capture = &capture;
  const std::scoped_lock lock(open_captures_mutex);
  open_captures().push_back(shared_);
  ++open_capture_count;
}

OpenCapture::~OpenCapture() {
  const auto own = lock();
  shared_->capture = nullptr;
  const std::scoped_lock all(open_captures_mutex);
  std::erase(open_captures(), shared_);
  --open_capture_count;
}

bool OpenCapture::is_alone() { return open_capture_count == 1; }

std::unique_lock<SegmentMutex> OpenCapture::lock() const { return detail::lock_yielding(shared_->mutex); }

FlushedScope::FlushedScope() : Scoped(is_settled, true) {}

}  // namespace capture

void detail::flush_other_threads(const Storage& storage, Use use) {
  const CaptureState& state = storage.capture();
  if ((use == Use::write ? state.pending_uses : state.pending_writes) == 0 || capture::is_settled) return;
  for (const auto& other : capture::captures_of_other_threads()) {
    host.run_locked([&] {
      const auto lock = lock_yielding(other->mutex);
      if (other->capture != nullptr) other->capture->yield(storage, use);
    });
  }
}

}  // namespace pullback
