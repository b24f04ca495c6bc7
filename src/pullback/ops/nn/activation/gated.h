// The gated activations of a Transformer's feed-forward layer: SwiGLU and GeGLU.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

// `gate` and `up` have the same shape and floating dtype, and are all that is saved for the backward pass.

/// silu(gate) * up.
Tensor swiglu(const Tensor& gate, const Tensor& up);
/// gelu(gate, "tanh") * up.
Tensor geglu(const Tensor& gate, const Tensor& up);

}  // namespace pullback
