// Gated activations: activation(gate) * up. `T` is float or double, and the results are contiguous.
#pragma once

#include "pullback/kernels/loops/rows.h"

namespace pullback::kernels {

enum class GateActivation : uint8_t { silu, gelu_tanh };

/// The last axis of `shape` is longer than 1, or else the operands are contiguous.
template <class T>
void gated_activation(GateActivation activation, Extents shape, T* out, StridedRows<T> gate, StridedRows<T> up);

/// A gradient that is not wanted is null.
template <class T>
void gated_activation_backward(GateActivation activation, Extents shape, T* gate_grad, T* up_grad, StridedRows<T> grad,
                               StridedRows<T> gate, StridedRows<T> up);

}  // namespace pullback::kernels
