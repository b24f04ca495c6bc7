#include "pullback/transforms/derivative_level.h"

#include "pullback/autograd/forward_mode/tangent.h"
#include "pullback/autograd/function/function.h"

namespace pullback::func::detail {
namespace {

bool is_tracked(const Tensor& tensor) { return tensor.requires_grad() || autograd::detail::has_tangent(tensor); }

}  // namespace

Tensor DerivativeLevel::wrap(const Tensor& value) const {
  if (!value.defined() || value.impl()->is_number) return value;
  return make_lifted(const_cast<DerivativeLevel&>(*this), value, value.geometry());
}

Tensor DerivativeLevel::lower(const Tensor& tensor) const {
  const LevelWrapper* lifted = lifted_by(*this, tensor);
  return lifted != nullptr ? lifted->value : tensor;
}

Tensor DerivativeLevel::capture(const Tensor& tensor) const {
  if (!tensor.defined() || tensor.impl()->is_number || lifted_by(*this, tensor) != nullptr) return tensor;
  Tensor wrapped = wrap(tensor);
  static_cast<LevelWrapper&>(*wrapped.impl()->wrapper).captured = true;
  return wrapped;
}

Tensors DerivativeLevel::dispatch(const Call& call) {
  // Tensors from outside are wrapped if they have a history or tangent, which would be mistaken for this level's. So is
  // the target of a write or the source of a view, which must not become a base at this level.
  const bool aliased = call.in_place || call.op.is_view();
  const MappedArgs args(call.args, [&](size_t position, const Tensor& tensor) {
    return is_tracked(tensor) || (aliased && position == 0) ? capture(tensor) : tensor;
  });
  const Call lifted = call.with(args);
  if (!call.in_place) return autograd::detail::differentiate(lifted, *this);

  const Tensor& target = lifted.input(0);
  const LevelWrapper* base = as_lifted(target.impl()->base ? Tensor(target.impl()->base) : target);
  check(base == nullptr || !base->captured ||
            !any_tensor(lifted.args, [](size_t, const Tensor& tensor) { return is_tracked(tensor); }),
        "{}_ writes a differentiated value in place to a tensor that was made outside the transform. Pass that tensor "
        "as an argument of the transformed function, or write to a clone()",
        call.op.public_name());
  autograd::detail::differentiate(lifted, *this);
  return {call.input(0)};
}

Tensors DerivativeLevel::apply(autograd::Function& function, TensorList inputs) {
  Tensors lifted;
  for (const Tensor& input : inputs) lifted.push_back(capture(input));
  return autograd::detail::differentiate(function, lifted, *this);
}

Tensors DerivativeLevel::call(const Call& call) const {
  const MappedArgs args(call.args, [&](size_t, const Tensor& tensor) { return lower(tensor); });
  Tensors results;
  below([&] { results = pullback::dispatch(call.with(args)); });
  if (call.in_place) return {call.input(0)};
  for (Tensor& result : results) result = wrap(result);
  return results;
}

Tensors DerivativeLevel::forward(autograd::Function& function, TensorList inputs) const {
  Tensors lowered;
  for (const Tensor& input : inputs) lowered.push_back(lower(input));
  Tensors outputs;
  below([&] { outputs = autograd::apply(function, lowered); });
  for (Tensor& output : outputs) {
    const Tensor* same = std::ranges::find_if(lowered, [&](const Tensor& input) { return input.is_same(output); });
    output = same != lowered.end() ? inputs[same - lowered.begin()] : wrap(output);
  }
  return outputs;
}

void DerivativeLevel::below(FunctionRef<void()> work) const {
  const Outside outside(*this);
  const GradMode mode(is_grad_enabled() && outer_grad_enabled_);
  work();
}

}  // namespace pullback::func::detail
