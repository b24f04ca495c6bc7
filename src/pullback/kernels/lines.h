// Kernels that treat each line along one axis on its own. Every operand has the rank of `shape`, the input's.
#pragma once

#include "pullback/kernels/strided.h"

namespace pullback::kernels {

/// Writes the int64 position of each line's first largest (or smallest) element; NaN beats everything. Lines are not
/// empty, and the stride of `positions` along `axis` is ignored.
void arg_extreme(bool largest, Extents shape, int64_t axis, const Strided& positions, const Strided& input);

/// Running sums, carried in float64 or int64. `out` has the dtype of `input` and may be `input` itself.
void cumulative_sum(Extents shape, int64_t axis, const Strided& out, const Strided& input);

/// The same for products.
void cumulative_product(Extents shape, int64_t axis, const Strided& out, const Strided& input);

/// Replaces each line's int64 rank, clamped to its length, by the position of the element of that rank.
void arg_select(Extents shape, int64_t axis, const Strided& ranks, const Strided& input);

/// Writes the first `count` int64 positions of the stable order of each line. NaN sorts as the largest value.
void arg_sort(bool descending, int64_t count, Extents shape, int64_t axis, const Strided& positions,
              const Strided& input);

}  // namespace pullback::kernels
