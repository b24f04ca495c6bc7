#include "pullback/autograd/checkpoint/operand_log.h"

#include <bit>

#include "pullback/autograd/checkpoint/checkpoint.h"
#include "pullback/autograd/history.h"
#include "pullback/base/scoped.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/pointwise/comparison.h"

namespace pullback::autograd::detail {
namespace {

/// Leaves out integer arguments, which include seeds and sizes.
uint64_t hash_of_numbers(Args args) {
  uint64_t hash = 0;
  const auto mix = [&](Scalar number) {
    const auto parts = number.to<std::complex<double>>();
    for (const double part : {parts.real(), parts.imag()}) hash = std::rotl(hash, 7) ^ std::bit_cast<uint64_t>(part);
  };
  for (const Arg& arg : args) {
    if (arg.kind() == Arg::Kind::real) mix(arg.as<double>());
    for (const Tensor& tensor : arg.tensors()) {
      if (const auto number = pullback::detail::number_in(tensor)) mix(*number);
    }
  }
  return hash;
}

/// Calls `visit(position, tensor)` for each plain CPU tensor whose elements the call reads.
void for_each_plain_operand(const Call& call, FunctionRef<void(size_t, const Tensor&)> visit) {
  if (call.op.is_view() || pullback::detail::thread_state.mode != nullptr) return;
  size_t position = 0;
  for (size_t i = call.op.first_is_prototype ? 1 : 0; i < call.args.size(); ++i) {
    for (const Tensor& tensor : call.args[i].tensors()) {
      const pullback::detail::TensorImpl& impl = *tensor.impl();
      if (!impl.wrapper && !impl.is_number && tensor.device() == Device::cpu) visit(position, tensor);
      ++position;
    }
  }
}

bool is_ready(const OperandLog::Storage& storage) {
  return storage.capture().pending_writes == 0 && !storage.capture().is_lazy;
}

}  // namespace

void OperandLog::add(const Call& call, FunctionRef<bool(const Storage&)> is_outside) {
  for_each_plain_operand(call, [&](size_t position, const Tensor& tensor) {
    Storage& root = tensor.impl()->storage->root();
    if (is_outside(root)) outside_.push_back({steps_.size(), position, &root, tensor.geometry(), tensor.dtype()});
  });
  steps_.push_back({&call.op, hash_of_numbers(call.args)});
}

void OperandLog::keep_only(FunctionRef<bool(const Storage*)> is_kept) {
  std::erase_if(outside_, [&](const Outside& each) { return !is_kept(each.root); });
}

bool OperandLog::Outside::has_values_of(const Tensor& tensor) const {
  const auto& [shape, strides, offset] = tensor.geometry();
  if (tensor.dtype() != dtype || shape != geometry.shape) return false;
  if (&tensor.impl()->storage->root() == root && strides == geometry.strides && offset == geometry.offset) return true;
  const NoGrad no_grad;
  // Elements that are ready, as those of a constant are, can be compared without breaking a compiled graph.
  pullback::detail::Recorder*& recorder = pullback::detail::thread_state.recorder;
  const bool are_ready = is_ready(*root) && is_ready(*tensor.impl()->storage);
  const Scoped at_once(recorder, are_ready ? nullptr : recorder);
  const Tensor first(make_ref<pullback::detail::TensorImpl>(Ref(root), Geometry(geometry), dtype, Device::cpu));
  return allclose(first, without_history(tensor), 0, 0, /*equal_nan=*/true);
}

Tensors OperandLog::Comparison::follow(const Call& call, FunctionRef<Tensors()> run) {
  has_diverged_ = has_diverged_ || step_ == log_.steps_.size() || log_.steps_[step_].op != &call.op;
  if (has_diverged_) return run();
  const Op* cause = cause_of_change(call);
  ++step_;
  const Scoped running(running_cause_, cause);
  Tensors results = run();
  for (const Tensor& result : cause != nullptr ? TensorList(results) : TensorList()) {
    if (result.defined()) mark(result, cause);
  }
  return results;
}

const Op* OperandLog::Comparison::cause_of_change(const Call& call) {
  const std::vector<Outside>& outside = log_.outside_;
  const size_t begin = next_outside_;
  while (next_outside_ < outside.size() && outside[next_outside_].step == step_) ++next_outside_;
  for_each_plain_operand(call, [&](size_t position, const Tensor& tensor) {
    for (size_t i = begin; i < next_outside_; ++i) {
      if (outside[i].position == position && !outside[i].has_values_of(tensor)) mark(tensor, &call.op);
    }
  });
  if (hash_of_numbers(call.args) != log_.steps_[step_].numbers) return &call.op;
  for (const Arg& arg : call.args) {
    for (const Tensor& tensor : arg.tensors()) {
      if (const Op* cause = cause_of_change(tensor)) return cause;
    }
  }
  return nullptr;
}

const Op* OperandLog::Comparison::cause_of_change(const Tensor& tensor) const {
  const auto found = changed_.find(&tensor.impl()->storage->root());
  return found != changed_.end() ? found->second.cause : nullptr;
}

void OperandLog::Comparison::mark(const Tensor& tensor, const Op* cause) {
  Storage& root = tensor.impl()->storage->root();
  changed_.try_emplace(&root, Changed{Ref(&root), cause});
}

void OperandLog::Comparison::rely_on(const Tensor& tensor) {
  if (fault_ == nullptr) fault_ = running_cause_ != nullptr ? running_cause_ : cause_of_change(tensor);
}

void OperandLog::Comparison::finish() const {
  if (fault_ == nullptr || has_diverged_ || step_ != log_.steps_.size()) return;
  fail<CheckpointError>(
      "checkpoint: {} was given other values in the second run than in the first, so the gradients would be wrong. A "
      "variable, an attribute or a `.data` that the function reads has been assigned since, as a loop's variable is. "
      "Pass it to checkpoint as an argument",
      fault_->public_name());
}

}  // namespace pullback::autograd::detail
