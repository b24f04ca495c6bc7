// Copy-on-write for the memory that a backward pass needs, although the program may write to it.
#pragma once

#include "pullback/core/storage.h"

namespace pullback::detail {

/// A range of a storage's bytes as they were when the snapshot was requested. The bytes are copied only if, while the
/// snapshot is held, the storage is about to be written or gains an external reference such as a NumPy array. A
/// snapshot does not keep the storage alive.
class Snapshot {
 public:
  struct Copy {
    Ref<Storage> storage;    ///< Null while the original is intact.
    int64_t first_byte = 0;  ///< The offset in the original storage at which the copy starts.
  };

  /// Returns a snapshot that covers at least the bytes from `begin` to `end`. Requests share one snapshot until it is
  /// copied.
  static std::shared_ptr<Snapshot> of(const Storage& storage, int64_t begin, int64_t end);
  /// Whether a snapshot of the storage is held and not yet copied, so that the next write must copy it first.
  static bool is_awaited(const Storage& storage);

  Copy copy() const;

 private:
  friend void take_snapshot(const Storage& storage);

  int64_t begin_ = INT64_MAX;
  int64_t end_ = 0;
  Ref<Storage> copy_;
};

}  // namespace pullback::detail
