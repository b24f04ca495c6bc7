// Averages the gradients of replicated parameters in place, a bucket at a time, while the backward pass goes on.
#pragma once

#include "pullback/distributed/collectives/collectives.h"

namespace pullback::distributed::detail {

/// In each round every rank reduces every bucket, in one order. When a bucket starts may differ between the ranks, so
/// the buckets have a group of their own.
class GradientBuckets {
 public:
  /// Every member of the group must make its buckets in the same order. Frozen parameters are in none: if one has a
  /// gradient after all, that counts as late.
  GradientBuckets(TensorList parameters, Group group, int64_t bucket_bytes);

  const Tensors& parameters() const { return parameters_; }

  /// A nested pass can reach a parameter whose bucket has started. Its gradient then accumulates apart.
  void before_gradient(size_t parameter);
  /// Returns whether the parameter was the last that its bucket waited for.
  bool after_gradient(size_t parameter);
  void start_complete();

  // Both end the round.

  /// Leaves every `grad` averaged.
  void finish();
  /// Only lets the buckets that have started end, as they would go on writing to the gradients.
  void abandon();

 private:
  static constexpr size_t kNoBucket = SIZE_MAX;

  struct Bucket {
    std::vector<size_t> parameters;
    size_t missing = 0;  ///< The gradients that have yet to come in this round.
    comm::Work work = {};
    Tensors grads = {};  ///< Empty until it has started.
    Tensor uses = {};    ///< For each parameter, the share of the ranks that have a gradient for it.
  };

  struct Progress {
    size_t bucket = kNoBucket;
    bool has_arrived = false;
    bool is_late = false;  ///< Its `grad` holds only what has come since its bucket started.
  };

  /// `extra`, if it is defined, is averaged along with the gradients.
  void start(Bucket& bucket, const Tensor& extra = {});
  void collect(Bucket& bucket);
  void reset();

  Tensors parameters_;
  Group group_;
  GroupState own_group_;
  std::vector<Bucket> buckets_;
  std::vector<Progress> progress_;  ///< For each parameter.
  size_t started_ = 0;
};

}  // namespace pullback::distributed::detail
