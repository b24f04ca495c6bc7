#include "pullback/ops/nn/activation/gated.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/gated.h"
#include "pullback/ops/nn/activation/gelu_silu.h"
#include "pullback/ops/nn/support/row_operand.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;
using kernels::GateActivation;

template <GateActivation activation>
Tensor decompose_forward(const Tensor& gate, const Tensor& up) {
  return (activation == GateActivation::silu ? silu(gate) : gelu(gate, "tanh")) * up;
}

template <GateActivation activation>
Tensors decompose_backward(const Tensor& grad, const Tensor& gate, const Tensor& up, bool for_gate, bool for_up) {
  const auto backward = activation == GateActivation::silu ? silu_backward : gelu_tanh_backward;
  return {
      for_gate ? backward(grad * up, gate) : Tensor(), for_up ? decompose_forward<activation>(gate, grad) : Tensor()};
}

template <GateActivation activation>
OpBuilder gated_backward_op(std::string_view name) {
  return primitive(name, "Tensor grad, Tensor gate, Tensor up, bool for_gate, bool for_up")
      .shape([](const Tensor& grad, const Tensor&, const Tensor&, bool for_gate, bool for_up) {
        return TensorMetas{{.shape = grad.shape().copy(), .dtype = grad.dtype(), .omitted = !for_gate},
                           {.shape = grad.shape().copy(), .dtype = grad.dtype(), .omitted = !for_up}};
      })
      .kernel([](TensorList out, const Tensor& grad, const Tensor& gate, const Tensor& up) {
        visit_float_or_double(grad.dtype(), [&]<class T>(T) {
          kernels::gated_activation_backward<T>(
              activation, extents(grad), data_or_null<T>(out[0]), data_or_null<T>(out[1]), RowOperand<T>(grad),
              RowOperand<T>(gate), RowOperand<T>(up));
        });
      })
      .template decomposition<decompose_backward<activation>>()
      .axes([] { return "...->..."; });
}

template <GateActivation activation, const Op& backward_op>
OpBuilder gated_op(std::string_view name) {
  return primitive(name, "Tensor gate, Tensor up")
      .shape([](const Tensor& gate) { return TensorMeta{gate.shape().copy(), gate.dtype()}; })
      .kernel([](const Tensor& out, const Tensor& gate, const Tensor& up) {
        visit_float_or_double(gate.dtype(), [&]<class T>(T) {
          kernels::gated_activation<T>(
              activation, extents(gate), out.data<T>(), RowOperand<T>(gate), RowOperand<T>(up));
        });
      })
      .template decomposition<decompose_forward<activation>>()
      .axes([] { return "...->..."; })
      .joint_pullback({0, 1}, reads(0, 1), [](const Derivation& c) {
        return backward_op.results(c.grad(), c.input(0), c.input(1), c.wants(0), c.wants(1));
      });
}

const Op swiglu_backward_op = gated_backward_op<GateActivation::silu>("_swiglu_backward");
const Op swiglu_op = gated_op<GateActivation::silu, swiglu_backward_op>("_swiglu");
const Op geglu_backward_op = gated_backward_op<GateActivation::gelu_tanh>("_geglu_backward");
const Op geglu_op = gated_op<GateActivation::gelu_tanh, geglu_backward_op>("_geglu");

Tensor call_gated(const Op& op, const Tensor& gate, const Tensor& up) {
  check(gate.shape() == up.shape() && gate.dtype() == up.dtype(),
        "{}: gate and up must have the same shape and dtype, got {} of {} and {} of {}", op.public_name(), gate.shape(),
        gate.dtype(), up.shape(), up.dtype());
  return in_full_precision(op.public_name(), gate, [&](const Tensor& x) { return op(x, up.to(x.dtype())); });
}

const Op gated_composites[] = {
    composite<swiglu>("swiglu", "Tensor gate, Tensor up").layer(),
    composite<geglu>("geglu", "Tensor gate, Tensor up").layer(),
};

}  // namespace

Tensor swiglu(const Tensor& gate, const Tensor& up) { return call_gated(swiglu_op, gate, up); }

Tensor geglu(const Tensor& gate, const Tensor& up) { return call_gated(geglu_op, gate, up); }

}  // namespace pullback
