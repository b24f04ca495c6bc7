// Notices when a checkpointed function finds other tensors or numbers in its second run, as after a variable is
// rebound.
#pragma once

#include <unordered_map>
#include <vector>

#include "pullback/core/op/op.h"
#include "pullback/core/tensor_impl.h"

namespace pullback::autograd::detail {

/// The ops of a first run in order, with their numbers and the tensors that they took from outside the run.
class OperandLog {
 public:
  using Storage = pullback::detail::Storage;
  class Comparison;

  /// `is_outside` is asked about the root of each operand's storage.
  void add(const Call& call, FunctionRef<bool(const Storage&)> is_outside);
  /// Forgets the tensors over any other root. The caller keeps these alive and unchanged.
  void keep_only(FunctionRef<bool(const Storage*)> is_kept);

 private:
  struct Step {
    const Op* op;
    uint64_t numbers;  ///< A hash.
  };

  struct Outside {
    size_t step;
    size_t position;  ///< Among the op's tensors.
    Storage* root;
    Geometry geometry;
    DType dtype;

    bool has_values_of(const Tensor& tensor) const;
  };

  std::vector<Step> steps_;
  std::vector<Outside> outside_;
};

/// Follows the values of a second run that differ from the first's. Some may, such as a total that a module keeps.
class OperandLog::Comparison {
 public:
  explicit Comparison(const OperandLog& log) : log_(log) {}

  /// Takes the second run's next op, which `run` computes.
  Tensors follow(const Call& call, FunctionRef<Tensors()> run);
  /// Says that gradients will be computed from this tensor.
  void rely_on(const Tensor& tensor);
  /// Throws if any such tensor differs. Runs of different ops cannot be paired up: the first may have filled a cache.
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
  const Op* running_cause_ = nullptr;  ///< An op saves its results before `follow` sees them.
  const Op* fault_ = nullptr;
};

}  // namespace pullback::autograd::detail
