// Runs a function of one sample on a whole batch at once.
#pragma once

#include "pullback/autograd/function/function.h"
#include "pullback/base/function_ref.h"

namespace pullback::func {

using autograd::Randomness;
using TensorFunction = FunctionRef<Tensors(TensorList)>;

/// `axes` gives each input's batch axis, or nothing for one that all samples share; no list means axis 0 of each. Every
/// result has the batch as its first axis.
Tensors vmap(TensorFunction function, TensorList inputs, ListRef<std::optional<int64_t>> axes = {},
             Randomness randomness = Randomness::error);

namespace detail {

/// `vmap`, except that a result which is the same for all samples gets no batch axis.
autograd::BatchedTensors map_over_batch(TensorFunction function, TensorList inputs,
                                        ListRef<std::optional<int64_t>> axes, Randomness randomness);

}  // namespace detail
}  // namespace pullback::func
