// The draws of a generator whose engine is Philox. The random ops call these.
//
// Their primitives are pure functions of a seed and an offset, so recomputing one draws the same numbers. A region gets
// the numbers that a draw of the whole tensor has there, at the cost of its own size. A null generator means the
// default one.
#pragma once

#include "pullback/core/generator.h"
#include "pullback/core/region.h"
#include "pullback/core/tensor.h"

namespace pullback::detail {

Tensor philox_uniform(const Region& region, DType dtype, Device device, Generator* generator);
Tensor philox_normal(const Region& region, DType dtype, Device device, Generator* generator);
/// Uniform in [low, high).
Tensor philox_integers(const Region& region, DType dtype, Device device, int64_t low, int64_t high,
                       Generator* generator);
Tensor philox_bernoulli(const Region& region, Device device, double probability, Generator* generator);

}  // namespace pullback::detail
