#include "pullback/core/snapshot.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "pullback/core/dispatch/recorder.h"

namespace pullback::detail {
namespace {

/// Guards every snapshot, and every storage's reference to one.
constinit std::mutex snapshot_mutex;

}  // namespace

std::shared_ptr<Snapshot> Snapshot::of(const Storage& storage, int64_t begin, int64_t end) {
  return request(storage, begin, end, false);
}

std::shared_ptr<Snapshot> Snapshot::watch(const Storage& storage) { return request(storage, INT64_MAX, 0, true); }

std::shared_ptr<Snapshot> Snapshot::request(const Storage& storage, int64_t begin, int64_t end, bool watches) {
  CaptureState& state = storage.capture();
  std::shared_ptr<Snapshot> snapshot;
  {
    const std::scoped_lock lock(snapshot_mutex);
    snapshot = state.snapshot.lock();
    if (!snapshot) state.snapshot = snapshot = std::make_shared<Snapshot>();
    snapshot->begin_ = std::min(snapshot->begin_, begin);
    snapshot->end_ = std::max(snapshot->end_, end);
    snapshot->watches_ |= watches;
    state.awaits_snapshot.store(true, std::memory_order_release);
  }
  if (state.external_refs > 0) take_snapshot(storage);
  return snapshot;
}

bool Snapshot::is_awaited(const Storage& storage) {
  if (!storage.capture().awaits_snapshot) return false;
  const std::scoped_lock lock(snapshot_mutex);
  return !storage.capture().snapshot.expired();
}

Snapshot::Copy Snapshot::copy() const {
  const std::scoped_lock lock(snapshot_mutex);
  return {copy_, begin_};
}

Ref<Storage> Snapshot::written() const {
  const std::scoped_lock lock(snapshot_mutex);
  return written_;
}

void take_snapshot(const Storage& storage) {
  CaptureState& state = storage.capture();
  if (state.is_lazy) return;
  const std::scoped_lock lock(snapshot_mutex);
  // A lazy tensor that was never computed has nothing to keep.
  if (const std::shared_ptr<Snapshot> snapshot = state.snapshot.lock(); snapshot && storage.data() != nullptr) {
    const auto bytes = static_cast<size_t>(std::max<int64_t>(snapshot->end_ - snapshot->begin_, 0));
    if (snapshot->watches_) snapshot->written_ = Ref(&storage.root());
    snapshot->copy_ = make_ref<Storage>(bytes);
    if (bytes > 0) std::memcpy(snapshot->copy_->data(), storage.data() + snapshot->begin_, bytes);
  }
  state.snapshot.reset();
  state.awaits_snapshot.store(false, std::memory_order_release);
}

}  // namespace pullback::detail
