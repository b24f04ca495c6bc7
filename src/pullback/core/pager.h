// Lets a storage give up its memory, and get its contents back whenever something reads it.
#pragma once

#include "pullback/base/function_ref.h"

namespace pullback::detail {

/// Restores the contents of evicted storages on demand. The pager of a sharded module, for example, gathers them from
/// the other ranks. See `Storage::evict`.
class Pager {
 public:
  /// Makes the pager's storages resident and runs `op`, which may read and write them.
  virtual void run_resident(FunctionRef<void()> op) = 0;
  /// Brings the storages' memory up to date and leaves it allocated, because the caller is about to take a pointer to
  /// it.
  virtual void refresh_for_pointer() = 0;

 protected:
  ~Pager() = default;
};

}  // namespace pullback::detail
