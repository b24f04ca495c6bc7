// The kernel of a complex matrix product, as one real product of twice the size.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::detail {

/// out = a b for plain complex tensors, of which `out` is contiguous. `multiply` does the same for real ones.
void multiply_complex(const Tensor& out, const Tensor& a, const Tensor& b,
                      void (*multiply)(const Tensor& out, const Tensor& a, const Tensor& b));

}  // namespace pullback::detail
