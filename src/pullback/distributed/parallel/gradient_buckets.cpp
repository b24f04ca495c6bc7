#include "pullback/distributed/parallel/gradient_buckets.h"

#include "pullback/distributed/dtensor/dtensor.h"
#include "pullback/distributed/dtensor/dtensor_state.h"
#include "pullback/distributed/parallel/sparse_gradients.h"
#include "pullback/ops/creation/from_values.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/pointwise/arithmetic.h"

namespace pullback::distributed::detail {
namespace {

/// The first bucket is small, so that communication starts early.
constexpr int64_t kFirstBucketBytes = 1 << 20;

}  // namespace

GradientBuckets::GradientBuckets(TensorList parameters, Group group, int64_t bucket_bytes)
    : parameters_(parameters.begin(), parameters.end()),
      group_(group),
      own_group_(group.state().duplicate()),
      progress_(parameters.size()) {
  // Gradients come roughly in the reverse of the parameters' order.
  int64_t room = 0;
  for (size_t i = parameters_.size(); i-- > 0;) {
    if (!parameters_[i].requires_grad()) continue;
    if (room <= 0) {
      room = std::min(bucket_bytes, buckets_.empty() ? kFirstBucketBytes : INT64_MAX);
      buckets_.emplace_back();
    }
    buckets_.back().parameters.push_back(i);
    progress_[i].bucket = buckets_.size() - 1;
    room -= parameters_[i].numel() * item_size(parameters_[i].dtype());
  }
  reset();
}

void GradientBuckets::reset() {
  started_ = 0;
  for (Progress& each : progress_) each = {.bucket = each.bucket};
  for (Bucket& bucket : buckets_) {
    const size_t count = bucket.parameters.size();
    bucket = {.parameters = std::move(bucket.parameters), .missing = count};
  }
}

// Waiting for the bucket here could deadlock: another rank may start it only after a collective that needs this one.
void GradientBuckets::before_gradient(size_t parameter) {
  Progress& progress = progress_[parameter];
  if (progress.bucket < started_ && !std::exchange(progress.is_late, true)) parameters_[parameter].set_grad({});
}

bool GradientBuckets::after_gradient(size_t parameter) {
  Progress& progress = progress_[parameter];
  if (progress.bucket == kNoBucket || std::exchange(progress.has_arrived, true)) return false;
  return --buckets_[progress.bucket].missing == 0;
}

// The last bucket waits for the end of the round, when it can tell the other ranks which gradients have come late.
void GradientBuckets::start_complete() {
  while (started_ + 1 < buckets_.size() && buckets_[started_].missing == 0) start(buckets_[started_++]);
}

void GradientBuckets::start(Bucket& bucket, const Tensor& extra) {
  const NoGrad no_grad;
  Tensors parts;
  std::vector<float> uses;
  for (const size_t i : bucket.parameters) {
    const Tensor& parameter = parameters_[i];
    Tensor grad = parameter.grad();
    if (grad.defined() && grad.layout() != Layout::strided) {
      progress_[i].is_late = true;
      grad = {};
    }
    uses.push_back(grad.defined() ? 1 : 0);
    if (grad.defined() && is_dtensor(grad)) parameter.set_grad(grad = redistribute(grad, placements_of(parameter)));
    parts.push_back(part_of(bucket.grads.emplace_back(grad.defined() ? grad : zeros_like(parameter))));
  }
  parts.push_back(bucket.uses = tensor(uses));
  if (extra.defined()) parts.push_back(extra);
  own_group_.timeout = group_.timeout();
  bucket.work = distributed::start(
      {.kind = Collective::all_reduce, .group = Group(own_group_), .outputs = parts, .op = ReduceOp::avg});
}

/// Gives each parameter that any rank has used its average, plus what it holds if that has come late.
void GradientBuckets::collect(Bucket& bucket) {
  wait(bucket.work);
  const NoGrad no_grad;
  for (size_t i = 0; i < bucket.grads.size(); ++i) {
    const Tensor& parameter = parameters_[bucket.parameters[i]];
    if (bucket.uses.data<float>()[i] == 0) continue;
    if (progress_[bucket.parameters[i]].is_late && parameter.grad().defined()) bucket.grads[i] += parameter.grad();
    parameter.set_grad(bucket.grads[i]);
  }
}

void GradientBuckets::finish() {
  if (buckets_.empty()) return;
  std::vector<float> is_late;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const Tensor grad = parameters_[i].grad();
    const bool is_left_out = grad.defined() && (progress_[i].bucket == kNoBucket || grad.layout() != Layout::strided);
    is_late.push_back(progress_[i].is_late || is_left_out ? 1 : 0);
  }
  const Tensor lateness = tensor(is_late);
  try {
    for (; started_ < buckets_.size(); ++started_)
      start(buckets_[started_], started_ + 1 == buckets_.size() ? lateness : Tensor());
    for (Bucket& bucket : buckets_) collect(bucket);
  } catch (...) {
    reset();
    throw;
  }
  reset();
  std::vector<size_t> late;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (lateness.data<float>()[i] > 0) late.push_back(i);
  }
  if (!late.empty()) average_late(late);
}

// A parameter with a late gradient now holds the average plus this rank's late part. Averaging that again leaves the
// first term as it is, and averages the second.
void GradientBuckets::average_late(const std::vector<size_t>& late) {
  Tensors parameters;
  for (const size_t i : late) parameters.push_back(parameters_[i]);
  const std::vector<bool> is_sparse = average_sparse_gradients(parameters, Group(own_group_));
  Bucket dense;
  for (size_t k = 0; k < late.size(); ++k) {
    if (!is_sparse[k]) {
      dense.parameters.push_back(late[k]);
    } else if (const size_t bucket = std::exchange(progress_[late[k]].bucket, kNoBucket); bucket != kNoBucket) {
      std::erase(buckets_[bucket].parameters, late[k]);
    }
  }
  reset();
  if (dense.parameters.empty()) return;
  start(dense);
  collect(dense);
}

void GradientBuckets::abandon() {
  const std::vector<Bucket> running = buckets_;
  reset();
  for (const Bucket& bucket : running) wait(bucket.work);
}

}  // namespace pullback::distributed::detail
