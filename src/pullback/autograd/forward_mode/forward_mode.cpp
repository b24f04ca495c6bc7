#include "pullback/autograd/forward_mode/forward_mode.h"

#include "pullback/autograd/forward_mode/tangent.h"
#include "pullback/core/dispatch/layers.h"
#include "pullback/ops/shape/reshape.h"

namespace pullback::autograd {
namespace {

using pullback::detail::as_lifted, pullback::detail::thread_state;

constinit std::atomic<uint32_t> dual_levels_entered = 0;

/// Returns an alias that reverse mode treats as a view of `tensor`, but forward mode does not: a write to it leaves the
/// tangent of `tensor` unchanged.
Tensor alias_without_tangent(const Tensor& tensor) {
  Tensor made;
  detail::plain_layers().below([&] { made = alias(tensor); });
  made.impl()->tangent_base = nullptr;
  return made;
}

}  // namespace

DualLevel::DualLevel() {
  check(
      thread_state.dual_level == 0, "Nested forward mode AD is not supported with dual tensors; nest func.jvp instead");
  thread_state.dual_level = ++dual_levels_entered;
}

DualLevel::~DualLevel() {
  thread_state.dual_level = 0;
  detail::drop_saved_tangents();
}

Tensor make_dual(const Tensor& primal, const Tensor& tangent) {
  check(thread_state.dual_level != 0,
        "Trying to create a dual Tensor for forward AD but no level exists: enter a dual_level first");
  check<NotImplementedError>(
      thread_state.level == nullptr, "dual tensors cannot be made inside a transform; use func.jvp");
  check<ValueError>(primal.is_inexact() && tangent.is_inexact(),
                    "make_dual: expected floating point tensors, got {} and {}", primal.dtype(), tangent.dtype());
  check(primal.shape() == tangent.shape(), "make_dual: the primal has size {}, but the tangent {}", primal.shape(),
        tangent.shape());
  check(!detail::has_tangent(primal), "make_dual: the primal already has a tangent");
  Tensor dual = alias_without_tangent(primal);
  detail::set_tangent(dual, tangent, detail::plain_layers(), false);
  return dual;
}

Dual unpack_dual(const Tensor& tensor) {
  if (as_lifted(tensor) != nullptr || !detail::has_tangent(tensor)) return {tensor, {}};
  return {alias_without_tangent(tensor), detail::tangent_of(tensor, detail::plain_layers())};
}

}  // namespace pullback::autograd
