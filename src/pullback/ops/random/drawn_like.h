// Draws that take their shape, and their spread over ranks, from another tensor.
#pragma once

#include "pullback/core/generator.h"
#include "pullback/core/region.h"
#include "pullback/core/tensor.h"

namespace pullback::detail {

/// A tensor shaped like `prototype`, which `draw` makes. If the prototype is sharded, so is the result, and each rank
/// draws only its own region. A Mersenne Twister cannot skip numbers, so its region is always the whole tensor.
Tensor drawn_in_parts(const Tensor& prototype, const Generator* generator, FunctionRef<Tensor(const Region&)> draw);

/// The same, but a Mersenne Twister's numbers go to the elements in the order in which the prototype's lie in memory.
Tensor drawn_like(const Tensor& prototype, const Generator* generator, FunctionRef<Tensor(const Region&)> draw);

// What `rand`, `randn` and `randint` give, for such a `draw`.
Tensor rand_in(const Region& region, TensorOptions options, Generator* generator);
Tensor randn_in(const Region& region, TensorOptions options, Generator* generator);
Tensor randint_in(const Region& region, int64_t low, int64_t high, TensorOptions options, Generator* generator);

/// `rand` with the prototype's shape and options, drawn in parts.
inline Tensor rand_in_parts(const Tensor& prototype) {
  return drawn_in_parts(
      prototype, nullptr, [&](const Region& region) { return rand_in(region, prototype.options(), nullptr); });
}

}  // namespace pullback::detail
