// Views between complex tensors and their real and imaginary parts.
#pragma once

#include "pullback/core/op/op.h"

namespace pullback {

/// The parts of a complex tensor, along a new last axis of size 2.
Tensor view_as_real(const Tensor& input);
/// The inverse. The two parts must be neighbours in memory, and the offset and the other strides must be even.
Tensor view_as_complex(const Tensor& input);
/// A tensor that is not complex is its own real part.
Tensor real(const Tensor& input);
Tensor imag(const Tensor& input);

namespace detail {

/// `view_as_complex`, of a copy if the strides allow no view.
Tensor as_complex(const Tensor& parts);

extern const Op view_as_real_op;
extern const Op view_as_complex_op;

}  // namespace detail
}  // namespace pullback
