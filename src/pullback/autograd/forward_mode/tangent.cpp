#include "pullback/autograd/forward_mode/tangent.h"

#include "pullback/autograd/history.h"
#include "pullback/autograd/view_place.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/pointwise/arithmetic.h"

namespace pullback::autograd::detail {
namespace {

using pullback::detail::Pullback, pullback::detail::Forward;

std::vector<Ref<Tangent>>& saved_tangents() {
  thread_local std::vector<Ref<Tangent>> tangents;
  return tangents;
}

void store_tangent(const Tensor& tensor, Tensor value, const LayersBeneath& beneath) {
  tensor.impl()->tangent =
      make_ref<Tangent>(std::move(value), beneath.is_lowest() ? pullback::detail::thread_state.dual_level : 0);
  if (const auto& base = tensor.impl()->tangent_base) tensor.impl()->tangent_epoch = base->tangent_epoch;
}

Tensor or_zeros(const Tensor& tangent, const Tensor& primal) {
  return tangent.defined() ? tangent : expanded_zeros(primal.shape(), primal.options());
}

/// `tangents` has the form of the call's arguments, with undefined tensors where there is none.
Tensors apply_tangent_rule(const Op& op, Args primals, Args tangents, TensorList results) {
  if (op.forward == Forward::linear) {
    const MappedArgs args(primals, [&](size_t position, const Tensor& primal) {
      if (!op.has_pullback(position)) return primal;
      return or_zeros(tangents[position].tensors()[&primal - primals[position].tensors().data()], primal);
    });
    return dispatch({op, args});
  }
  if (op.forward == Forward::custom) return {op.tangent({primals, results, tangents[0].tensors(), {}})};
  if (op.forward == Forward::joint) {
    Tensors incoming;
    for (const Arg& tangent : tangents) incoming.push_back(tangent.as<Tensor>());
    return op.tangents({primals, results, incoming, {}});
  }

  Tensor sum;
  for (const Pullback& pullback : op.pullbacks) {
    const size_t position = std::countr_zero(pullback.arguments);
    const Tensor& tangent = tangents[position].as<Tensor>();
    if (!tangent.defined()) continue;
    Tensor term;
    if (op.forward == Forward::diagonal) {
      term = pullback.single({primals, results, tangent.to(results[0].dtype()), {}});
    } else {
      SmallVector<Arg, 4> args(primals.begin(), primals.end());
      args[position] = tangent;
      term = dispatch({op, args})[0];
    }
    sum = sum.defined() ? sum + term : term;
  }
  return {sum};
}

}  // namespace

Tensor tangent_of(const Tensor& tensor, const LayersBeneath& beneath) {
  if (!has_tangent(tensor)) return {};
  const pullback::detail::TensorImpl& impl = *tensor.impl();
  if (impl.tangent_base && impl.tangent_epoch != impl.tangent_base->tangent_epoch) {
    Tensor part;
    beneath.below([&] { part = ViewPlace(tensor, Tensor(impl.tangent_base)).read(impl.tangent_base->tangent->value); });
    store_tangent(tensor, std::move(part), beneath);
  }
  return impl.tangent->value;
}

void set_tangent(const Tensor& tensor, const Tensor& tangent, const LayersBeneath& beneath, bool overwritten) {
  const Tensor holder(overwritten && tensor.impl()->tangent_base ? tensor.impl()->tangent_base : tensor.impl_ref());
  const Tensor before = holder.is_same(tensor) ? Tensor() : tangent_of(holder, beneath);
  Tensor value;
  beneath.below([&] {
    value = tangent.to(tensor.dtype());
    if (value.shape() != tensor.shape()) value = value.expand(tensor.shape());
    if (!holder.is_same(tensor)) value = ViewPlace(tensor, holder).write(or_zeros(before, holder), value);
  });
  store_tangent(holder, std::move(value), beneath);
  if (overwritten) ++holder.impl()->tangent_epoch;
}

void derive_tangents(const Call& call, TensorList results, const LayersBeneath& beneath) {
  if (!results[0].is_inexact()) return;
  const MappedArgs tangents(call.args, [&](size_t, const Tensor& tensor) { return tangent_of(tensor, beneath); });
  const MappedArgs primals(call.args, [&](size_t, const Tensor& tensor) { return beneath.lower(tensor); });
  Tensors lowered;
  for (const Tensor& result : results) lowered.push_back(beneath.lower(result));
  Tensors derived;
  beneath.below([&] { derived = apply_tangent_rule(call.op, primals, tangents, lowered); });
  for (size_t i = 0; i < results.size(); ++i) set_tangent(results[i], derived[i], beneath, call.in_place);
}

Ref<Tangent> tangent_to_save(const Tensor& tensor) {
  const Ref<Tangent>& tangent = tensor.impl()->tangent;
  if (!tangent->in_force()) return nullptr;
  return tangent->dual_level == 0 ? tangent : saved_tangents().emplace_back(tangent);
}

void drop_saved_tangents() {
  for (const Ref<Tangent>& tangent : std::exchange(saved_tangents(), {})) tangent->value = {};
}

}  // namespace pullback::autograd::detail
