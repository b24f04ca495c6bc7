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
  /// If `repeats_draws` is set, a second run gets the random numbers of the first. Otherwise it draws new ones.
  explicit Journal(bool repeats_draws) : repeats_draws_(repeats_draws) {}

  void record(TensorList arguments, FunctionRef<void()> function);

  /// Runs the function again, with the tensors that it updates set back to the values that the first run found, and
  /// then restores their present values. If this run only reads a tensor that the first run wrote, the write was an
  /// initialisation: the function then runs once more, without that tensor being set back.
  ///
  /// Throws if a tensor that the first run only read has changed since, or if a tensor passed to `Comparison::rely_on`
  /// was computed from other operands than in the first run.
  void replay(FunctionRef<void(OperandLog::Comparison&)> function);

 private:
  using Storage = pullback::detail::Storage;
  class Recording;
  class Replaying;

  /// One storage that the first run has read.
  class Read {
   public:
    Read(const Tensor& tensor, const Op& reader);

    /// Extends the watched range to the elements of another tensor over the same storage.
    void cover(const Tensor& tensor);
    /// Throws if the watched elements have changed.
    void check_unchanged() const;

    const Storage& root() const { return *root_; }
    bool was_written() const { return root_->writes() != writes_; }

   private:
    bool has_changed() const;

    Ref<Storage> root_;
    uint32_t writes_;
    /// The old bytes, with which a write that changed nothing is recognised. A broadcast of a module's buffers is
    /// usually such a write. Tensors that require grad get no snapshot, because each optimizer step could then copy
    /// them.
    std::shared_ptr<pullback::detail::Snapshot> snapshot_;
    int64_t begin_ = 0;  ///< The watched range of the storage, in bytes.
    int64_t end_ = 0;
    DType dtype_;
    Shape shape_;
    const Op* reader_;
  };

  /// One write by the first run to a tensor that it did not make.
  struct Write {
    /// An alias of the written tensor with its own version counter, so that undoing the write is not counted.
    Tensor target;
    Tensor before;  ///< The elements before the write. Undefined if a second run does not need them.
    Ref<Storage> storage;
    uint32_t version = 0;  ///< The version that `storage` has unless other code has written to it since.
  };

  /// One attempt at `replay`. Returns false if it found writes that were initialisations, which the next attempt will
  /// not undo.
  bool try_replay(FunctionRef<void(OperandLog::Comparison&)> function);
  void restore(TensorList present, ListRef<bool> is_foreign);

  bool repeats_draws_;
  OperandLog operands_;  ///< Refers to storages that `reads_` keeps alive.
  std::vector<Read> reads_;
  std::vector<Write> writes_;
  std::vector<Generator::State> draws_;
};

}  // namespace pullback::autograd::detail
