// Notices when a checkpointed function finds other tensors or numbers in its second run, as after a variable is
// rebound.
#pragma once

#include <unordered_map>
#include <vector>

#include "pullback/core/op/op.h"
#include "pullback/core/tensor_impl.h"

namespace pullback::autograd::detail {

/// The ops of a first run in order, with their scalar arguments and the tensors that they took from outside the run.
class OperandLog {
 public:
  using Storage = pullback::detail::Storage;
  class Comparison;

  /// Appends an op. `is_outside` says whether an operand's root storage comes from outside the run.
  void add(const Call& call, FunctionRef<bool(const Storage&)> is_outside);
  /// Forgets the operands whose root storage fails `is_kept`. The caller must keep the others alive and unchanged.
  void keep_only(FunctionRef<bool(const Storage*)> is_kept);

 private:
  struct Step {
    const Op* op;
    uint64_t numbers;  ///< A hash of the op's scalar arguments.
  };

  struct Outside {
    size_t step;
    size_t position;  ///< The index of the operand among the op's tensors.
    Storage* root;
    Geometry geometry;
    DType dtype;

    bool has_values_of(const Tensor& tensor) const;
  };

  std::vector<Step> steps_;
  std::vector<Outside> outside_;
};

/// Tracks which tensors of a second run differ from those of the first. A difference is an error only if a gradient
/// depends on it: a running total that a module keeps may differ.
class OperandLog::Comparison {
 public:
  explicit Comparison(const OperandLog& log) : log_(log) {}

  /// Compares the second run's next op with the log, calls `run` to compute it, and marks the results if an operand
  /// differs.
  Tensors follow(const Call& call, FunctionRef<Tensors()> run);
  /// Says that gradients will be computed from this tensor.
  void rely_on(const Tensor& tensor);
  /// Throws if a tensor passed to `rely_on` differs from the first run's. It does not throw if the two runs called
  /// different ops, as when the first filled a cache, because their ops cannot then be paired up.
  void finish() const;

 private:
  struct Changed {
    Ref<Storage> root;
    const Op* cause;  ///< The op that was given another operand.
  };

  const Op* cause_of_change(const Call& call);
  const Op* cause_of_change(const Tensor& tensor) const;
  void mark(const Tensor& tensor, const Op* cause);

  const OperandLog& log_;
  size_t step_ = 0;
  size_t next_outside_ = 0;
  bool has_diverged_ = false;
  std::unordered_map<const Storage*, Changed> changed_;
  /// Set while an op with a changed operand runs, because it saves its results before `follow` can mark them.
  const Op* running_cause_ = nullptr;
  const Op* fault_ = nullptr;
};

}  // namespace pullback::autograd::detail
