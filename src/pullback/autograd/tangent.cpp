#include "pullback/autograd/tangent.h"

#include "pullback/autograd/history.h"
#include "pullback/ops/arithmetic.h"
#include "pullback/ops/creation.h"
#include "pullback/ops/window.h"

namespace pullback::autograd::detail {
namespace {

using pullback::detail::Pullback, pullback::detail::Forward;

std::vector<Ref<Tangent>>& saved_tangents() {
  thread_local std::vector<Ref<Tangent>> tangents;
  return tangents;
}

void store_tangent(const Tensor& tensor, Tensor value, const Floor& floor) {
  tensor.impl()->tangent =
      make_ref<Tangent>(std::move(value), floor.is_ground() ? pullback::detail::thread_state.dual_level : 0);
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

Tensor tangent_of(const Tensor& tensor, const Floor& floor) {
  if (!has_tangent(tensor)) return {};
  const pullback::detail::TensorImpl& impl = *tensor.impl();
  if (impl.tangent_base && impl.tangent_epoch != impl.tangent_base->tangent_epoch) {
    Tensor window;
    floor.below([&] {
      window = dispatch({pullback::detail::read_window_op,
                         WindowOf(tensor, Tensor(impl.tangent_base)).read(impl.tangent_base->tangent->value)})[0];
    });
    store_tangent(tensor, std::move(window), floor);
  }
  return impl.tangent->value;
}

void set_tangent(const Tensor& tensor, const Tensor& tangent, const Floor& floor, bool overwritten) {
  const Tensor holder(overwritten && tensor.impl()->tangent_base ? tensor.impl()->tangent_base : tensor.impl_ref());
  const Tensor before = holder.is_same(tensor) ? Tensor() : tangent_of(holder, floor);
  Tensor value;
  floor.below([&] {
    value = tangent.to(tensor.dtype());
    if (value.shape() != tensor.shape()) value = value.expand(tensor.shape());
    if (!holder.is_same(tensor)) {
      value = dispatch(
          {pullback::detail::write_window_op, WindowOf(tensor, holder).write(or_zeros(before, holder), value)})[0];
    }
  });
  store_tangent(holder, std::move(value), floor);
  if (overwritten) ++holder.impl()->tangent_epoch;
}

void derive_tangents(const Call& call, TensorList results, const Floor& floor) {
  if (!results[0].is_floating_point()) return;
  const MappedArgs tangents(call.args, [&](size_t, const Tensor& tensor) { return tangent_of(tensor, floor); });
  const MappedArgs primals(call.args, [&](size_t, const Tensor& tensor) { return floor.lower(tensor); });
  Tensors lowered;
  for (const Tensor& result : results) lowered.push_back(floor.lower(result));
  Tensors derived;
  floor.below([&] { derived = apply_tangent_rule(call.op, primals, tangents, lowered); });
  for (size_t i = 0; i < results.size(); ++i) set_tangent(results[i], derived[i], floor, call.in_place);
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
