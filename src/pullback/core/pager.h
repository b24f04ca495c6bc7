// Lets a storage give up its memory, and get its contents back whenever something reads it.
#pragma once

#include "pullback/base/function_ref.h"

namespace pullback::detail {

/// Keeps the contents of the storages that it has evicted somewhere else, as sharded parameters are kept on other
/// ranks. See `Storage::evict`.
class Pager {
 public:
  /// Runs `op`, which may read and write the storages, while they are resident.
  virtual void run_resident(FunctionRef<void()> op) = 0;
  /// Brings their memory up to date, and leaves it in place for a pointer that is about to be taken.
  virtual void refresh_for_pointer() = 0;

 protected:
  ~Pager() = default;
};

}  // namespace pullback::detail
