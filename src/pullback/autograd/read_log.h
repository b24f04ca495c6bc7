// Notices writes to the tensors that a checkpointed function reaches by other ways than its arguments.
#pragma once

#include <unordered_set>
#include <vector>

#include "pullback/core/op.h"

namespace pullback::autograd::detail {

/// The tensors that one run of a function has read and not made, each with its count of writes.
class ReadLog {
 public:
  /// Runs the function. Its `arguments` are left to the caller, and what it writes itself is its own state, as a batch
  /// norm's statistics are.
  void run(TensorList arguments, FunctionRef<void()> function);

  /// Throws if any of them has been written to since, so that a second run would compute something else.
  void check_unchanged() const;

  // The autograd layer calls these around each op.
  void note_operands(const Call& call);
  void note_results(const Call& call, TensorList results);

 private:
  using Storage = pullback::detail::Storage;

  struct Read {
    Ref<Storage> storage;
    uint32_t version;
    DType dtype;
    Shape shape;
    const Op* reader;
  };

  std::vector<Read> reads_;
  // While the function runs.
  std::unordered_set<const Storage*> logged_;
  std::unordered_set<const Storage*> ignored_;  ///< The roots of its arguments, and of what it has made.
  ReadLog* outer_ = nullptr;
};

}  // namespace pullback::autograd::detail
