// Vandermonde matrices.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// The powers of a vector, as columns from the highest down.
Tensor vander(const Tensor& x, std::optional<SymInt> columns = {}, bool increasing = false);

namespace linalg {

/// The powers of a batch of vectors, from the lowest up.
Tensor vander(const Tensor& x, std::optional<SymInt> columns = {});

}  // namespace linalg

}  // namespace pullback
