// Evenly spaced numbers: `arange`, `linspace` and `logspace`.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// 0, 1, ... as int64 unless another dtype is given.
Tensor arange(SymInt count, TensorOptions options = {});
Tensor arange(Scalar start, Scalar end, Scalar step = 1, TensorOptions options = {});
Tensor arange(std::floating_point auto end, TensorOptions options = {}) { return arange(0.0, end, 1, options); }
Tensor linspace(Scalar start, Scalar end, SymInt steps, TensorOptions options = {});

/// `base` to the power of each number of `linspace`.
Tensor logspace(Scalar start, Scalar end, SymInt steps, double base = 10, TensorOptions options = {});

namespace detail {

/// 0, 1, ... on the device of `prototype`.
Tensor positions_for(const Tensor& prototype, SymInt count);

/// 0, 1, ... along an axis of `prototype`, shaped to broadcast against it.
Tensor axis_positions(const Tensor& prototype, int64_t axis);

}  // namespace detail
}  // namespace pullback
