#include "pullback/autograd/layer.h"
#include "pullback/autograd/checkpoint/observer.h"
#include "pullback/autograd/forward_mode/tangent.h"
#include "pullback/autograd/function/function.h"
#include "pullback/autograd/history.h"
#include "pullback/autograd/op_node.h"
#include "pullback/core/dispatch/layers.h"

namespace pullback {
namespace autograd::detail {
namespace {

using pullback::detail::expand_call, pullback::detail::compute_then_copy;
using pullback::detail::Reads, pullback::detail::Forward, pullback::detail::ParamType;

class PlainLayers final : public LayersBeneath {
 public:
  Tensors call(const Call& call) const override { return pullback::detail::dispatch_below_autograd(call); }
  Tensors forward(Function& function, TensorList inputs) const override {
    const NoGrad no_grad;
    Tensors outputs;
    below([&] { outputs = function.forward(inputs); });
    return outputs;
  }
  void below(FunctionRef<void()> work) const override {
    const Scoped no_tangents(pullback::detail::thread_state.dual_level, 0);
    work();
  }
  Tensor lower(const Tensor& tensor) const override { return tensor; }
  bool is_lowest() const override { return true; }
};

constinit const PlainLayers the_plain_layers;

/// What this layer must do for a call: record a node (`history`), derive `tangents`, or expand the op because it
/// `lacks_rule` for one of those.
struct Demand {
  Demand(const Call& call, const LayersBeneath& beneath) {
    if (beneath.is_silent()) return;
    const bool grad_enabled = is_grad_enabled();
    for (size_t i = 0; i < call.args.size(); ++i) {
      // A write replaces its target's history and tangent, also if the op has no derivative.
      if (!call.op.differentiates(i) && !(call.in_place && i == 0)) continue;
      for (const Tensor& tensor : call.args[i].tensors()) {
        const bool tracked = grad_enabled && tensor.requires_grad();
        history |= tracked;
        tangents |= has_tangent(tensor);
        lacks_rule |= tracked && !call.op.has_pullback(i);
      }
    }
    lacks_rule |= tangents && call.op.forward == Forward::none;
  }

  bool history = false;
  bool tangents = false;
  bool lacks_rule = false;
};

/// Ties the results of a view op to their base, or bumps the versions of the `Tensor![]` arguments that an op has
/// written.
void note_aliasing(const Call& call, TensorList results, const LayersBeneath& beneath) {
  if (call.op.is_view()) {
    const Tensor& source = call.input(0);
    for (const Tensor& view : results) {
      if (view.impl()->is_subclass()) view.impl()->storage = source.impl()->storage;
      if (!call.op.detaches) track_view(view, source);
    }
  } else if (call.op.writes_arguments() && beneath.is_lowest()) {
    for (size_t i = 0; i < call.args.size(); ++i) {
      if (call.op.params()[i].type == ParamType::written)
        std::ranges::for_each(call.args[i].tensors(), increment_version);
    }
  }
}

Tensors write_in_place(const Call& call, const LayersBeneath& beneath, const Demand& demand) {
  const Tensor& target = call.input(0);
  check_writable(target, demand.history);
  if (const char* what = target.impl()->storage->read_only())
    fail("{}_: cannot write to {}", call.op.public_name(), what);
  if (demand.lacks_rule || (demand.tangents && (call.op.forward != Forward::linear || !call.op.has_pullback(0)))) {
    return compute_then_copy(call, [&](Args args) { return dispatch({call.op, args}); });
  }
  const auto write = [&] {
    beneath.call(call);
    if (beneath.is_lowest()) increment_version(target);
    if (demand.tangents) derive_tangents(call, target, beneath);
  };
  if (!demand.history || !target.is_inexact()) {
    write();
    return {target};
  }

  // Arguments that the pullbacks read, and that share the target's storage, are cloned before the write changes them.
  const Reads reads = OpNode::reads_of(call);
  const MappedArgs preserved(call.args, [&](size_t position, const Tensor& tensor) {
    return reads.argument(position) && tensor.impl()->storage == target.impl()->storage ? tensor.clone() : tensor;
  });
  const auto node = make_ref<OpNode>(call);
  write();
  node->outputs.emplace_back(target);
  rebase_history(target, {node, 0});
  node->save(reads, preserved, target);
  return {target};
}

}  // namespace

const LayersBeneath& plain_layers() { return the_plain_layers; }

Tensors differentiate(const Call& call, const LayersBeneath& beneath) {
  const Demand demand(call, beneath);
  if (call.in_place) return write_in_place(call, beneath, demand);
  if (demand.lacks_rule) return expand_call(call);
  Tensors results = beneath.call(call);
  note_aliasing(call, results, beneath);
  if (!(demand.history || demand.tangents) || !results[0].is_inexact()) return results;

  const TensorList differentiable = TensorList(results).first(std::min(results.size(), call.op.differentiable_results));
  Ref<OpNode> node;
  if (demand.history) {
    node = make_ref<OpNode>(call);
    for (const Tensor& result : differentiable) {
      set_history(result, {node, static_cast<uint32_t>(node->outputs.size())});
      node->outputs.emplace_back(result);
    }
  }
  // Tangents may depend on the results' history, and saved results keep their tangents, hence this order.
  if (demand.tangents) derive_tangents(call, differentiable, beneath);
  if (node) node->save(OpNode::reads_of(call), call.args, results);
  return results;
}

}  // namespace autograd::detail

Tensors detail::autograd_layer(const Call& call) {
  if (thread_state.observer != nullptr) [[unlikely]] {
    return thread_state.observer->dispatch(call);
  }
  constexpr auto kLayer = [](const Call& given) {
    return autograd::detail::differentiate(given, autograd::detail::the_plain_layers);
  };
  return thread_state.recorder != nullptr ? thread_state.recorder->recognize(call, kLayer) : kLayer(call);
}

}  // namespace pullback
