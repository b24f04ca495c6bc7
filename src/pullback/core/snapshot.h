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
  /// Returns a snapshot that need not copy anything, and whose `written` tells of the first write.
  static std::shared_ptr<Snapshot> watch(const Storage& storage);
  /// Whether a snapshot of the storage is held and not yet copied, so that the next write must copy it first.
  static bool is_awaited(const Storage& storage);

  Copy copy() const;
  /// Null while the original is intact. Afterwards a snapshot that `watch` has returned keeps it alive, and gives it.
  Ref<Storage> written() const;

 private:
  friend void take_snapshot(const Storage& storage);

  static std::shared_ptr<Snapshot> request(const Storage& storage, int64_t begin, int64_t end, bool watches);

  int64_t begin_ = INT64_MAX;
  int64_t end_ = 0;
  bool watches_ = false;
  Ref<Storage> copy_;
  Ref<Storage> written_;
};

}  // namespace pullback::detail
