// Makes the second run of a checkpointed function compute what the first did, or else throws.
#pragma once

#include <vector>

#include "pullback/autograd/checkpoint/operand_log.h"
#include "pullback/core/generator.h"
#include "pullback/core/op/op.h"
#include "pullback/core/snapshot.h"

namespace pullback::autograd::detail {

/// What one run of a function has depended on besides its arguments: the tensors that it has read, the state that it
/// has updated, such as a spectral norm's vectors, and its random draws.
class Journal {
 public:
  /// Unless it `repeats_draws`, a second run gets whatever numbers the generators give it.
  explicit Journal(bool repeats_draws) : repeats_draws_(repeats_draws) {}

  void record(TensorList arguments, FunctionRef<void()> function);

  /// Runs the function with its state as the first run found it, and then puts the present state back. If the function
  /// turns out to have set some of it only in its first call, it runs once more, with that left as it is.
  ///
  /// Throws if a tensor that the first run only read has changed since, or if the function tells the comparison to rely
  /// on a tensor that was computed from other operands.
  void replay(FunctionRef<void(OperandLog::Comparison&)> function);

 private:
  using Storage = pullback::detail::Storage;
  class Recording;
  class Replaying;

  /// One storage that the first run has read.
  class Read {
   public:
    Read(const Tensor& tensor, const Op& reader);

    /// Adds the elements of another tensor over the storage.
    void cover(const Tensor& tensor);
    /// Throws if they have changed.
    void check_unchanged() const;

    const Storage& root() const { return *root_; }
    bool was_written() const { return root_->writes() != writes_; }

   private:
    bool has_changed() const;

    Ref<Storage> root_;
    uint32_t writes_;
    /// Tells a write that changes nothing, as a broadcast of buffers seldom does, from one that does. Weights have
    /// none, because each optimizer step could then copy them.
    std::shared_ptr<pullback::detail::Snapshot> snapshot_;
    int64_t begin_ = 0;  ///< In bytes.
    int64_t end_ = 0;
    DType dtype_;
    Shape shape_;
    const Op* reader_;
  };

  struct Write {
    Tensor target;  ///< Writes through it are not counted.
    Tensor before;  ///< Undefined if a second run need not find these elements.
    Ref<Storage> storage;
    uint32_t version = 0;  ///< While no other code has written to it.
  };

  /// Returns whether the run was like the first. If not, the next will be.
  bool try_replay(FunctionRef<void(OperandLog::Comparison&)> function);
  void restore(TensorList present, ListRef<bool> is_foreign);

  bool repeats_draws_;
  OperandLog operands_;  ///< `reads_` keeps its tensors alive.
  std::vector<Read> reads_;
  std::vector<Write> writes_;
  std::vector<Generator::State> draws_;
};

}  // namespace pullback::autograd::detail
