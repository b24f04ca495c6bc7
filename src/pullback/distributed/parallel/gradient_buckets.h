// Averages the gradients of replicated parameters in place, a bucket at a time, while the backward pass goes on.
#pragma once

#include "pullback/distributed/collectives/collectives.h"

namespace pullback::distributed::detail {

/// In each round, every rank reduces every bucket, in the same order. The moment at which a bucket starts may differ
/// between the ranks, so the buckets use a duplicate of the group, where they cannot be confused with other
/// collectives.
class GradientBuckets {
 public:
  /// Every member of the group must construct its `GradientBuckets` objects in the same order. Frozen parameters are in
  /// no bucket. If one gets a gradient after all, it is averaged with the late gradients at the end of the round. So
  /// are sparse gradients, whose parameters then leave their buckets.
  GradientBuckets(TensorList parameters, Group group, int64_t bucket_bytes);

  const Tensors& parameters() const { return parameters_; }

  /// Call this before a gradient is accumulated. A nested pass can reach a parameter whose bucket has already started.
  /// Such a late gradient accumulates in a new `grad`, and is averaged at the end of the round.
  void before_gradient(size_t parameter);
  /// Call this after a gradient is accumulated. Returns whether it was the last one that its bucket waited for.
  bool after_gradient(size_t parameter);
  void start_complete();

  // Each of the next two ends the round.

  /// Leaves every `grad` averaged.
  void finish();
  /// After a failed pass: waits for the buckets that have started, which would otherwise go on writing to the
  /// gradients.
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
  void average_late(const std::vector<size_t>& late);
  void reset();

  Tensors parameters_;
  Group group_;
  GroupState own_group_;
  std::vector<Bucket> buckets_;
  std::vector<Progress> progress_;  ///< For each parameter.
  size_t started_ = 0;
};

}  // namespace pullback::distributed::detail
