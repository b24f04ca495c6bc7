// Copy-on-write for the memory that a backward pass needs, although the program may write to it.
#pragma once

#include "pullback/core/storage.h"

namespace pullback::detail {

/// Some bytes of a storage as they were when they were asked for. They are copied only if the storage is about to be
/// written, or shown to code such as NumPy, while the snapshot is still held. It does not keep the storage alive.
class Snapshot {
 public:
  struct Copy {
    Ref<Storage> storage;    ///< Null while the original is intact.
    int64_t first_byte = 0;  ///< Of the original.
  };

  /// Covers at least the bytes from `begin` to `end`.
  static std::shared_ptr<Snapshot> of(const Storage& storage, int64_t begin, int64_t end);
  /// Whether a write to the storage would have to take one.
  static bool is_awaited(const Storage& storage);

  Copy copy() const;

 private:
  friend void take_snapshot(const Storage& storage);

  int64_t begin_ = INT64_MAX;
  int64_t end_ = 0;
  Ref<Storage> copy_;
};

}  // namespace pullback::detail
