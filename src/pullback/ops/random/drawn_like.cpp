#include "pullback/ops/random/drawn_like.h"

#include <algorithm>
#include <numeric>

#include "pullback/core/dispatch/layers.h"
#include "pullback/ops/random/twister.h"
#include "pullback/sym/shape_math.h"

namespace pullback::detail {

Tensor drawn_in_parts(const Tensor& prototype, const Generator* generator, FunctionRef<Tensor(const Region&)> draw) {
  const Subclass* subclass = complete_subclass_of(prototype);
  // Under a transform the draw may be batched, and could then be no part of a sharded tensor.
  if (subclass == nullptr || thread_state.level != nullptr || is_twister(generator))
    return draw({prototype.shape().copy()});
  return subclass->from_regions(prototype, draw);
}

Tensor drawn_like(const Tensor& prototype, const Generator* generator, FunctionRef<Tensor(const Region&)> draw) {
  if (!is_twister(generator) || prototype.is_contiguous()) return drawn_in_parts(prototype, generator, draw);
  const Shape strides = dense_strides_like(prototype.shape(), prototype.geometry().strides);
  Ints outermost_first(prototype.dim(), 0), places(prototype.dim(), 0);
  std::iota(outermost_first.begin(), outermost_first.end(), 0);
  std::ranges::stable_sort(outermost_first, std::greater{}, [&](int64_t axis) { return strides[axis].value(); });
  Shape shape;
  for (const int64_t axis : outermost_first) {
    places[axis] = std::ssize(shape);
    shape.push_back(prototype.shape(axis));
  }
  return draw({shape}).permute(places);
}

}  // namespace pullback::detail
