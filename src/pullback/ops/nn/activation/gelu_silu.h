// Activations that multiply their input by a gate: GELU, SiLU, Mish, hard swish and GLU.
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback {

Tensor silu(const Tensor& input);
/// `approximate` is "none" for the exact form, or "tanh" for GPT-2's.
Tensor gelu(const Tensor& input, std::string_view approximate = "none");
Tensor mish(const Tensor& input);
Tensor hardswish(const Tensor& input);
/// The first half along `axis`, times the sigmoid of the second.
Tensor glu(const Tensor& input, int64_t axis = -1);

namespace detail {

/// `grad` times the activation's derivative at `input`.
Tensor silu_backward(const Tensor& grad, const Tensor& input);
Tensor gelu_tanh_backward(const Tensor& grad, const Tensor& input);

}  // namespace detail
}  // namespace pullback
