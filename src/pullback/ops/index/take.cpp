#include "pullback/ops/index/take.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/gather.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/rounding.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/cumsum.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/shape/pad.h"
#include "pullback/ops/shape/repeat.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/ops/support/autocast.h"
#include "pullback/ops/support/axes.h"
#include "pullback/ops/support/require.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

void check_mask(const Tensor& mask, std::string_view op) {
  check(mask.dtype() == DType::boolean, "{}: the mask must be a bool tensor, got {}", op, mask.dtype());
}

/// Writes only the indexed slices instead of copying the whole input, because key-value caches are updated this way.
Tensor index_copy_in_place(const Tensor& input, int64_t axis, const Tensor& positions, const Tensor& source) {
  const Tensor target = input.dim() == 0 ? input.unsqueeze(0) : input;
  axis = wrap_axis(axis, input.dim());
  index_put_(target, positions.flatten(), checked_slices("index_copy_", target, axis, positions, source), false, axis);
  return input;
}

constexpr std::string_view kIndexCopy = "Tensor input, int dim, Tensor index, Tensor source";

const Op take_composites[] = {
    composite<take>("take", "Tensor input, Tensor index"),
    composite<put>("put", "Tensor input, Tensor index, Tensor source, bool accumulate=False").in_place(),
    composite<take_along_dim>("take_along_dim", "Tensor input, Tensor indices, int? dim=None"),
    composite<masked_select>("masked_select", "Tensor input, Tensor mask"),
    composite<masked_scatter>("masked_scatter", "Tensor input, Tensor mask, Tensor source").in_place(),
    composite<index_fill>("index_fill", "Tensor input, int dim, Tensor index, Operand value").in_place(),
    composite<index_copy>("index_copy", kIndexCopy),
    composite<index_copy_in_place>("index_copy_", kIndexCopy),
    composite<nonzero>("argwhere", "Tensor input"),
    composite<nonzero_static>("nonzero_static", "Tensor input, *, int size, int fill_value=-1"),
    composite<unravel_index>("unravel_index", "Tensor indices, int[] shape"),
    composite<combinations>("combinations", "Tensor input, int r=2, bool with_replacement=False"),
};

}  // namespace

Tensor take_along_dim(const Tensor& input, const Tensor& positions, std::optional<int64_t> axis) {
  if (!axis) return take_along_dim(input.flatten(), positions.flatten(), 0);
  check(input.dim() == positions.dim(), "take_along_dim: the input of shape {} and the indices of {} differ in rank",
        input.shape(), positions.shape());
  const SymInt size = input.shape(*axis);
  const int64_t along = wrap_axis(*axis, input.dim());
  Shape wanted = input.shape().copy();
  wanted[along] = 1;
  broadcast_into(wanted, positions.shape(), "take_along_dim");
  Shape whole = wanted;
  whole[along] = size;
  return gather(input.expand(whole), along, where(lt(positions, 0), positions + size, positions).expand(wanted));
}

Tensor masked_select(const Tensor& input, const Tensor& mask) {
  check_mask(mask, "masked_select");
  const Tensors spread = broadcast_tensors({input, mask});
  return index(spread[0].flatten(), nonzero(spread[1].flatten()).flatten());
}

Tensor masked_scatter(const Tensor& input, const Tensor& mask, const Tensor& source) {
  check_mask(mask, "masked_scatter");
  check(input.dtype() == source.dtype(), "masked_scatter: the input is {}, but the source {}", input.dtype(),
        source.dtype());
  const Tensor flags = broadcast_tensors({input, mask})[1];
  require_all(
      le(flags.sum(), source.sym_numel()), "masked_scatter: the source has fewer elements than the mask selects");
  const Tensor turns = cumsum(flags.flatten(), 0).view(flags.shape());
  return where(mask, index(constant_pad(source.flatten(), {1, 0}), clamp_max(turns, source.sym_numel())), input);
}

Tensor index_fill(const Tensor& input, int64_t axis, const Tensor& positions, const Operand& value) {
  check(positions.dim() <= 1, "index_fill: the index must be a vector, got shape {}", positions.shape());
  return along_axis(input, axis, [&](const Tensor& x, int64_t along) {
    const TensorOptions flags{DType::boolean, x.device()};
    const Tensor chosen = index_put(expanded_zeros(x.shape(along), flags), positions, ones({}, flags));
    return masked_fill(x, laid_along(chosen, along, x.dim()), value);
  });
}

Tensor index_copy(const Tensor& input, int64_t axis, const Tensor& positions, const Tensor& source) {
  if (is_autocasting() && input.dtype() != source.dtype())
    return in_float32(index_copy, input, axis, positions, source);
  return along_axis(input, axis, [&](const Tensor& x, int64_t along) {
    return index_put(x, positions.flatten(), checked_slices("index_copy", x, along, positions, source), false, along);
  });
}

Tensor take(const Tensor& input, const Tensor& positions) { return index(input.flatten(), positions); }

Tensor put(const Tensor& input, const Tensor& positions, const Tensor& source, bool accumulate) {
  check<IndexError>(positions.sym_numel() == source.sym_numel(), "put: got {} positions for {} values",
                    positions.sym_numel(), source.sym_numel());
  return index_put(input.flatten(), positions.flatten(), source.flatten(), accumulate).view(input.shape());
}

Tensor argwhere(const Tensor& input) { return nonzero(input); }

Tensor nonzero_static(const Tensor& input, SymInt count, int64_t filler) {
  check(count >= 0, "nonzero_static: the size must not be negative, got {}", count);
  const Tensor rows = nonzero(input);
  return constant_pad(rows, {0, 0, 0, count - rows.shape(0)}, filler);
}

Tensors unravel_index(const Tensor& positions, IntList shape) {
  check<TypeError>(kind_of(positions.dtype()) == DTypeKind::integer,
                   "unravel_index: the indices must be integers, got {}", positions.dtype());
  Tensors coordinates(shape.size());
  Tensor rest = positions.to(DType::int64);
  for (size_t axis = shape.size(); axis-- > 0;) {
    check<ValueError>(shape[axis] >= 0, "unravel_index: the shape must not be negative, got {}", ShapeRef(shape));
    coordinates[axis] = remainder(rest, shape[axis]);
    rest = floor_divide(rest, shape[axis]);
  }
  return coordinates;
}

Tensor combinations(const Tensor& input, int64_t length, bool with_replacement) {
  check(input.dim() == 1 && length >= 0, "combinations: cannot choose {} from shape {}", length, input.shape());
  if (length == 0) return new_zeros(input, {0});
  const Tensor choices = arange(input.shape(0));
  Tensor rows = choices.unsqueeze(1);
  while (rows.shape(1) < length) {
    const Tensors longer = unbind(nonzero((with_replacement ? le : lt)(rows.narrow(1, -1, 1), choices)), 1);
    rows = cat({index(rows, longer[0]), longer[1].unsqueeze(1)}, 1);
  }
  return index(input, rows);
}

}  // namespace pullback
