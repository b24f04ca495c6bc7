#include "pullback/core/dispatch/layers.h"

namespace pullback {
namespace {

using detail::expand_call, detail::compute_then_copy, detail::Level, detail::LevelWrapper, detail::as_lifted,
    detail::unwrap_if_dead;

bool has_wrapper(Args args, detail::Wrapper::Kind kind) {
  return any_tensor(args, [kind](size_t, const Tensor& tensor) { return tensor.impl()->wrapper_kind == kind; });
}

bool is_running(const Level* level) {
  const Level* running = detail::thread_state.level;
  while (running != nullptr && running != level) running = running->outer;
  return running != nullptr;
}

bool has_escaped(size_t /*position*/, const Tensor& tensor) {
  const LevelWrapper* lifted = as_lifted(tensor);
  return lifted != nullptr && !is_running(lifted->level.get());
}

[[gnu::noinline]] Tensors dispatch_admitted(const Call& call) {
  const MappedArgs args(call.args, [](size_t, const Tensor& tensor) { return detail::admit(tensor); });
  Tensors results = dispatch(call.with(args));
  if (call.in_place) results[0] = call.input(0);
  return results;
}

/// Serves a call that has complex operands, of an op whose kernel does not take them.
[[gnu::noinline]] Tensors expand_complex_call(const Call& call) {
  const auto form = call.op.complex_form != nullptr ? call.op.complex_form : call.op.decomposition;
  check<NotImplementedError>(form != nullptr, "{}: not implemented for complex tensors", call.op.public_name());
  return call.in_place ? compute_then_copy(call, form) : form(call.args);
}

[[gnu::noinline]] Tensors dispatch_to_mode_or_subclass(const Call& call) {
  detail::ThreadState& state = detail::thread_state;
  const Scoped below(state.below_autograd, true);
  std::optional<Tensors> results;
  if (Mode* mode = state.mode) {
    const Scoped outside(state.mode, mode->outer);
    results = mode->dispatch(call);
  } else {
    any_tensor(call.args, [&](size_t, const Tensor& tensor) {
      if (auto* subclass = subclass_of<Subclass>(tensor)) results = subclass->dispatch(call);
      return results.has_value();
    });
  }
  check<TypeError>(
      results.has_value(), "{}: no tensor subclass among the arguments handles this op", call.op.public_name());
  if (call.in_place) return {call.input(0)};
  return std::move(*results);
}

}  // namespace

constinit thread_local detail::ThreadState detail::thread_state;

Tensors dispatch(const Call& call) {
  const Op& op = call.op;
  if (op.is_composite() || (op.kernel_applies != nullptr && !op.kernel_applies(call.args))) return expand_call(call);
  const auto is_unusual = [&](size_t position, const Tensor& tensor) {
    return has_escaped(position, tensor) || (tensor.is_complex() && op.complex == detail::Complex::refused);
  };
  if (any_tensor(call.args, is_unusual)) [[unlikely]] {
    return any_tensor(call.args, has_escaped) ? dispatch_admitted(call) : expand_complex_call(call);
  }
  const detail::ThreadState& state = detail::thread_state;
  if (state.level != nullptr) return state.level->dispatch(call);
  return state.below_autograd ? detail::dispatch_below_autograd(call) : detail::autograd_layer(call);
}

Tensors detail::expand_call(const Call& call) {
  return call.in_place ? compute_then_copy(call, call.op.decomposition) : call.op.decomposition(call.args);
}

Tensors detail::compute_then_copy(const Call& call, FunctionRef<Tensors(Args)> compute) {
  const Tensor& target = call.input(0);
  // The computation may save the target for backward, and the write below would overwrite it, so it gets a clone. Even
  // if no argument requires grad here, an outer transform or a tangent's own history may record the computation.
  const bool recorded =
      is_grad_enabled() && (detail::thread_state.level != nullptr || detail::thread_state.dual_level != 0 ||
                            any_tensor(call.args, [](size_t, const Tensor& t) { return t.requires_grad(); }));
  const MappedArgs args(call.args, [&](size_t, const Tensor& tensor) {
    return recorded && tensor.impl()->storage == target.impl()->storage ? tensor.clone() : tensor;
  });
  const Tensor result = compute(args)[0];
  check(can_cast(result.dtype(), target.dtype()), "{}_: result type {} can't be cast to the desired output type {}",
        call.op.public_name(), result.dtype(), target.dtype());
  check(result.shape() == target.shape(), "{}_: output with shape {} doesn't match the broadcast shape {}",
        call.op.public_name(), target.shape(), result.shape());
  return {target.copy_(result)};
}

Tensors detail::dispatch_below_autograd(const Call& call) {
  if (thread_state.mode != nullptr || has_wrapper(call.args, detail::Wrapper::subclass)) [[unlikely]] {
    return dispatch_to_mode_or_subclass(call);
  }
  return evaluate(call);
}

Tensor detail::unwrap_if_dead(const Tensor& tensor) {
  const LevelWrapper* lifted = as_lifted(tensor);
  const bool dead = lifted != nullptr && lifted->level->finished && !lifted->level->is_batching();
  return dead ? unwrap_if_dead(lifted->value) : tensor;
}

Tensor detail::admit(const Tensor& tensor) {
  Tensor unwrapped = unwrap_if_dead(tensor);
  if (has_escaped(0, unwrapped)) {
    fail("this tensor has escaped from {}: return it from the transformed function instead of storing it",
         as_lifted(unwrapped)->level->is_batching() ? "vmap" : "a transform that is running elsewhere");
  }
  return unwrapped;
}

Tensor detail::make_lifted(Level& level, const Tensor& value, Geometry geometry) {
  auto impl = make_ref<detail::TensorImpl>(value.impl()->storage, std::move(geometry), value.dtype(), value.device());
  impl->layout = value.layout();
  impl->wrapper_kind = detail::Wrapper::lifted;
  impl->wrapper = make_ref<LevelWrapper>(level, value);
  return Tensor(std::move(impl));
}

Tensor make_subclass_tensor(Ref<Subclass> subclass, Geometry geometry, DType dtype, Device device, Layout layout) {
  auto impl = make_ref<detail::TensorImpl>(make_ref<detail::Storage>(), std::move(geometry), dtype, device);
  impl->layout = layout;
  impl->wrapper_kind = detail::Wrapper::subclass;
  impl->wrapper = std::move(subclass);
  return Tensor(std::move(impl));
}

}  // namespace pullback
