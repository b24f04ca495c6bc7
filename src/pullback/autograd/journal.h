// Makes the second run of a checkpointed function compute what the first did, or else throws.
#pragma once

#include <vector>

#include "pullback/core/generator.h"
#include "pullback/core/op.h"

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
  /// Throws if a tensor that the first run only read has been written to since.
  void replay(FunctionRef<void()> function);

 private:
  using Storage = pullback::detail::Storage;
  class Recording;
  class Replaying;

  struct Read {
    Ref<Storage> storage;
    uint32_t version;
    DType dtype;
    Shape shape;
    const Op* reader;
  };

  struct Write {
    Tensor target;  ///< Writes through it are not counted.
    Tensor before;  ///< Undefined if a second run need not find these elements.
    Ref<Storage> storage;
    uint32_t version = 0;  ///< While no other code has written to it.
  };

  void check_reads() const;
  /// Returns whether the run was like the first. If not, the next will be.
  bool try_replay(FunctionRef<void()> function);
  void restore(TensorList present, ListRef<bool> is_foreign);

  bool repeats_draws_;
  std::vector<Read> reads_;
  std::vector<Write> writes_;
  std::vector<Generator::State> draws_;
};

}  // namespace pullback::autograd::detail
