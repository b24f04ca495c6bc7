#include "pullback/distributed/data_parallel.h"

#include "pullback/autograd/history.h"
#include "pullback/distributed/dtensor.h"
#include "pullback/distributed/dtensor_state.h"
#include "pullback/distributed/parameter_list.h"
#include "pullback/distributed/pass_end.h"
#include "pullback/ops/creation.h"

namespace pullback::distributed {
namespace {

/// The first bucket is small, so that communication starts early.
constexpr int64_t kFirstBucketBytes = 1 << 20;

}  // namespace

// The writes are not counted: a tensor that an earlier forward pass has saved, such as a buffer, stays usable.
void broadcast_values(TensorList tensors, Group group) {
  Tensors parts;
  for (const Tensor& tensor : tensors) parts.push_back(autograd::untracked_data(detail::part_of(tensor)));
  if (!parts.empty()) run({.kind = Collective::broadcast, .group = group, .outputs = parts});
}

DataParallel::DataParallel(TensorList parameters, Group group, const Options& options) : group_(group) {
  detail::check_parameter_list(parameters, "DataParallel");
  std::string shapes;
  for (const Tensor& each : parameters) {
    shapes += fmt::format("{}{}{}", each.dtype(), each.shape(), each.requires_grad());
    if (each.requires_grad()) parameters_.push_back(each);
  }
  const std::vector<std::string> everyones = all_gather_bytes(shapes, group);
  check(std::ranges::count(everyones, shapes) == group.size(),
        "data parallelism needs parameters of the same shapes, dtypes and requires_grad on every rank");
  if (options.broadcast) broadcast_values(parameters, group);

  // Gradients come roughly in the reverse of the parameters' order.
  int64_t room = 0;
  for (size_t i = parameters_.size(); i-- > 0;) {
    if (room <= 0) {
      room = std::min(options.bucket_bytes, buckets_.empty() ? kFirstBucketBytes : INT64_MAX);
      buckets_.emplace_back();
    }
    const size_t bucket = buckets_.size() - 1;
    buckets_[bucket].parameters.push_back(i);
    room -= parameters_[i].numel() * item_size(parameters_[i].dtype());
    hooks_.push_back(autograd::register_hook(parameters_[i], [this, bucket](const Tensor&) {
      before_gradient(bucket);
      return Tensor();
    }));
    hooks_.push_back(autograd::register_post_accumulate_hook(
        parameters_[i], [this, i, bucket](const Tensor&) { after_gradient(i, bucket); }));
  }
}

DataParallel::~DataParallel() {
  for (const autograd::HookHandle& hook : hooks_) hook.remove();
}

void DataParallel::begin_round() {
  arrived_.assign(parameters_.size(), false);
  started_ = 0;
  for (Bucket& bucket : buckets_) {
    const size_t count = bucket.parameters.size();
    bucket = {.parameters = std::move(bucket.parameters), .missing = count};
  }
}

// A nested pass can reach a parameter a second time. Averaging is linear, so it may simply be done again.
void DataParallel::before_gradient(size_t bucket) {
  if (round_.expired() || bucket >= started_) return;
  finish_bucket(buckets_[bucket]);
  buckets_[bucket].is_stale = true;
}

void DataParallel::after_gradient(size_t parameter, size_t bucket) {
  if (!syncing_ || requests_ == 0) return;
  if (round_.expired()) {
    begin_round();
    // Buckets that have started would go on writing to the gradients.
    const auto let_end = [this] {
      for (const Bucket& each : buckets_) wait(each.work);
    };
    round_ = detail::at_end_of_pass([this] { synchronize(); }, let_end);
  }
  if (arrived_[parameter]) return;
  arrived_[parameter] = true;
  --buckets_[bucket].missing;
  while (started_ < buckets_.size() && buckets_[started_].missing == 0) start_bucket(buckets_[started_++]);
}

void DataParallel::start_bucket(Bucket& bucket) {
  const NoGrad no_grad;
  Tensors parts;
  std::vector<float> uses;
  for (const size_t i : bucket.parameters) {
    const Tensor& parameter = parameters_[i];
    Tensor grad = parameter.grad();
    uses.push_back(grad.defined() ? 1 : 0);
    check<NotImplementedError>(
        !grad.defined() || grad.layout() == Layout::strided, "data parallelism does not support sparse gradients");
    if (grad.defined() && is_dtensor(grad)) parameter.set_grad(grad = redistribute(grad, placements_of(parameter)));
    parts.push_back(detail::part_of(bucket.grads.emplace_back(grad.defined() ? grad : zeros_like(parameter))));
  }
  parts.push_back(bucket.uses = tensor(uses));
  bucket.work = start({.kind = Collective::all_reduce, .group = group_, .outputs = parts, .op = ReduceOp::avg});
}

void DataParallel::finish_bucket(Bucket& bucket) {
  wait(bucket.work);
  for (size_t i = 0; i < bucket.grads.size(); ++i) {
    const Tensor& parameter = parameters_[bucket.parameters[i]];
    if (!parameter.grad().defined() && bucket.uses.data<float>()[i] > 0) parameter.set_grad(bucket.grads[i]);
  }
  bucket.grads.clear();
  bucket.work = {};
}

void DataParallel::synchronize() {
  if (round_.expired()) begin_round();
  round_.reset();
  if (requests_ > 0) --*requests_;
  for (size_t i = 0; i < buckets_.size(); ++i) {
    if (i >= started_ || buckets_[i].is_stale) start_bucket(buckets_[i]);
  }
  for (Bucket& bucket : buckets_) finish_bucket(bucket);
}

}  // namespace pullback::distributed
