#include "pullback/kernels/gated.h"

#include "pullback/base/parallel.h"
#include "pullback/kernels/simd/dispatch.h"
#include "pullback/scalar/activation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/gated.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/pointwise/real-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

template <class Activation, class T>
HWY_INLINE void apply_gate(int64_t count, T* out, const T* gate, const T* up) {
  simd::for_each<T>(count, [&](auto at) HWY_ATTR {
    at.store(hn::Mul(Activation::apply(number::Real<T>(at.load(gate))).lanes, at.load(up)), out);
  });
}

template <class T>
HWY_FLATTEN void gate_run(GateActivation activation, int64_t count, T* out, const T* gate, const T* up) {
  if (activation == GateActivation::silu) {
    apply_gate<scalar::Silu>(count, out, gate, up);
  } else {
    apply_gate<scalar::GeluTanh>(count, out, gate, up);
  }
}

/// The activation is x times this. Each backward formula has the same expression, so the two share an exponential.
template <class T>
HWY_INLINE number::Real<T> opening(scalar::SiluBackward /*formula*/, const number::Real<T>& x) {
  return scalar::Sigmoid::apply(x);
}

template <class T>
HWY_INLINE number::Real<T> opening(scalar::GeluTanhBackward /*formula*/, const number::Real<T>& x) {
  using V = number::Real<T>;
  return scalar::Sigmoid::apply(x * (V(scalar::GeluTanh::kLinear) + V(scalar::GeluTanh::kCubic) * (x * x)));
}

template <class Backward, class T>
HWY_INLINE void differentiate_gate(int64_t count, T* gate_grad, T* up_grad, const T* grad, const T* gate, const T* up) {
  simd::for_each<T>(count, [&](auto at) HWY_ATTR {
    const number::Real<T> x(at.load(gate));
    const auto incoming = at.load(grad);
    const auto for_gate = Backward::apply(number::Real<T>(hn::Mul(incoming, at.load(up))), x).lanes;
    const auto for_up = hn::Mul(incoming, (x * opening(Backward(), x)).lanes);
    if (gate_grad != nullptr) at.store(for_gate, gate_grad);
    if (up_grad != nullptr) at.store(for_up, up_grad);
  });
}

template <class T>
HWY_FLATTEN void gate_backward_run(GateActivation activation, int64_t count, T* gate_grad, T* up_grad, const T* grad,
                                   const T* gate, const T* up) {
  if (activation == GateActivation::silu) {
    differentiate_gate<scalar::SiluBackward>(count, gate_grad, up_grad, grad, gate, up);
  } else {
    differentiate_gate<scalar::GeluTanhBackward>(count, gate_grad, up_grad, grad, gate, up);
  }
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {
namespace {

/// Calls `body(first element, offsets, count)` for runs that cover the nest, on all threads.
template <class Body>
void for_each_run_in_parallel(const LoopNest& nest, const Body& body) {
  parallel_for(count_points(nest), grain_for(4), [&](int64_t begin, int64_t end) {
    int64_t first = begin;
    for_each_run(nest, begin, end, [&](const Offsets& offsets, int64_t count) {
      body(first, offsets, count);
      first += count;
    });
  });
}

}  // namespace

template <class T>
void gated_activation(GateActivation activation, Extents shape, T* out, StridedRows<T> gate, StridedRows<T> up) {
  const auto kernel = PULLBACK_DISPATCH(gate_run<T>);
  for_each_run_in_parallel(row_major_nest(shape, gate, up), [&](int64_t first, const Offsets& at, int64_t count) {
    kernel(activation, count, out + first, gate.data + at[0], up.data + at[1]);
  });
}

template <class T>
void gated_activation_backward(GateActivation activation, Extents shape, T* gate_grad, T* up_grad, StridedRows<T> grad,
                               StridedRows<T> gate, StridedRows<T> up) {
  const auto kernel = PULLBACK_DISPATCH(gate_backward_run<T>);
  for_each_run_in_parallel(row_major_nest(shape, grad, gate, up), [&](int64_t first, const Offsets& at, int64_t count) {
    kernel(activation, count, gate_grad != nullptr ? gate_grad + first : nullptr,
           up_grad != nullptr ? up_grad + first : nullptr, grad.data + at[0], gate.data + at[1], up.data + at[2]);
  });
}

template void gated_activation(GateActivation, Extents, float*, StridedRows<float>, StridedRows<float>);
template void gated_activation(GateActivation, Extents, double*, StridedRows<double>, StridedRows<double>);
template void gated_activation_backward(GateActivation, Extents, float*, float*, StridedRows<float>, StridedRows<float>,
                                        StridedRows<float>);
template void gated_activation_backward(GateActivation, Extents, double*, double*, StridedRows<double>,
                                        StridedRows<double>, StridedRows<double>);

}  // namespace pullback::kernels
#endif
