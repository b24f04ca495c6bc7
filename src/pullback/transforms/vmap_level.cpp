#include "pullback/transforms/vmap_level.h"

#include "pullback/ops/pointwise/pointwise_op.h"
#include "pullback/ops/shape/cat.h"

namespace pullback::func::detail {
namespace {

using pullback::detail::Batching, pullback::detail::ParamType, pullback::detail::expand_call;

using autograd::Randomness;

/// Adjusts the parameters that count axes or give shapes for a new first axis.
Tensors call_with_leading_axis(const Call& call, SymInt size) {
  SmallVector<Arg, 8> args(call.args.begin(), call.args.end());
  SmallVector<Shape, 2> lists;
  lists.reserve(args.size());
  for (size_t i = 0; i < args.size(); ++i) {
    const ParamType type = call.op.params()[i].type;
    if (type == ParamType::axis) args[i] = args[i].as<int64_t>() + 1;
    if (type != ParamType::axes && type != ParamType::shape) continue;
    Shape& list = lists.emplace_back(args[i].as<ShapeRef>().copy());
    if (type == ParamType::shape) {
      list.insert(list.begin(), size);
    } else {
      for (SymInt& axis : list) axis += 1;
    }
    args[i] = list;
  }
  return dispatch(call.with(args));
}

Tensors call_for_each_sample(const Call& call, int64_t size) {
  check<NotImplementedError>(
      size > 0, "vmap: {} has no batching rule, which an empty batch needs", call.op.public_name());
  std::vector<Tensors> columns;
  for (int64_t sample = 0; sample < size; ++sample) {
    const MappedArgs args(call.args, [&](size_t, const Tensor& tensor) { return tensor[sample]; });
    const Tensors results = dispatch(call.with(args));
    columns.resize(results.size());
    for (size_t i = 0; i < results.size(); ++i) columns[i].push_back(results[i]);
  }
  Tensors stacked;
  for (const Tensors& column : columns) stacked.push_back(stack(column));
  return stacked;
}

}  // namespace

Tensor repeat_for_batch(const Tensor& value, SymInt size) {
  Shape shape = value.shape().copy();
  shape.insert(shape.begin(), size);
  return value.expand(shape);
}

Tensors VmapLevel::dispatch(const Call& call) {
  const Op& op = call.op;
  check(
      !op.is_random || randomness_ != Randomness::error,
      "vmap: called a random operation while in randomness error mode. Pass randomness='different' or 'same' to vmap");
  const bool batched =
      any_tensor(call.args, [&](size_t, const Tensor& tensor) { return lifted_by(*this, tensor) != nullptr; }) ||
      (op.is_random && randomness_ == Randomness::different);
  if (batched && op.batching == Batching::none && op.decomposition != nullptr) return expand_call(call);
  const Outside outside(*this);
  if (!batched) return pullback::dispatch(call);
  check(
      !call.in_place || lifted_by(*this, call.input(0)) != nullptr,
      "vmap: {}_ cannot write a batch of results in place to a tensor that is not batched. Use the out-of-place op, or "
      "make the tensor with new_zeros or zeros_like from a batched one",
      op.public_name());
  Tensors results = op.batching == Batching::broadcast ? call_broadcasting(call) : call_on_whole_batch(call);
  if (call.in_place) return {call.input(0)};
  for (Tensor& result : results) result = wrap(result);
  return results;
}

Tensors VmapLevel::call_broadcasting(const Call& call) const {
  int64_t rank = 0;
  for (const Arg& arg : call.args) rank = std::max(rank, arg.as<Tensor>().dim());
  const MappedArgs args(call.args, [&](size_t position, const Tensor& tensor) {
    const LevelWrapper* lifted = lifted_by(*this, tensor);
    if (lifted == nullptr) return tensor;
    Tensor value = lifted->value;
    // A zero-dimensional tensor has low priority in type promotion, which it would lose by gaining the batch axis. So
    // it is converted first.
    if (tensor.dim() == 0 && tensor.dtype() != DType::boolean && !(call.in_place && position == 0))
      value = value.to(result_type(call.args));
    while (value.dim() <= rank) value = value.unsqueeze(1);
    return value;
  });
  return pullback::dispatch(call.with(args));
}

Tensors VmapLevel::call_on_whole_batch(const Call& call) const {
  const MappedArgs args(call.args, [&](size_t, const Tensor& tensor) {
    const LevelWrapper* lifted = lifted_by(*this, tensor);
    return lifted != nullptr ? lifted->value : repeat_for_batch(tensor, size_);
  });
  const Call whole = call.with(args);
  switch (call.op.batching) {
    case Batching::leading: return call_with_leading_axis(whole, size_);
    case Batching::custom: return call.op.batching_rule({whole, size_});
    default: return call_for_each_sample(whole, size_.value());
  }
}

Tensor VmapLevel::wrap(const Tensor& value) {
  if (!value.defined()) return value;
  const Geometry& whole = value.geometry();
  return make_lifted(
      *this, value,
      {{whole.shape.begin() + 1, whole.shape.end()}, {whole.strides.begin() + 1, whole.strides.end()}, whole.offset});
}

Tensors VmapLevel::wrap(const autograd::BatchedTensors& values) {
  Tensors tensors = values.tensors;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!values.batched[i] || !tensors[i].defined()) continue;
    check<ValueError>(tensors[i].dim() > 0 && tensors[i].shape(0) == size_,
                      "vmap: expected all tensors to have the same size {} in the mapped dimension, got shape {}",
                      size_, tensors[i].shape());
    tensors[i] = wrap(tensors[i]);
  }
  return tensors;
}

autograd::BatchedTensors VmapLevel::unwrap(TensorList tensors) const {
  autograd::BatchedTensors values;
  for (const Tensor& given : tensors) {
    const Tensor tensor = given.defined() ? unwrap_if_dead(given) : given;
    const LevelWrapper* lifted = lifted_by(*this, tensor);
    values.tensors.push_back(lifted != nullptr ? lifted->value : tensor);
    values.batched.push_back(lifted != nullptr);
  }
  return values;
}

}  // namespace pullback::func::detail
