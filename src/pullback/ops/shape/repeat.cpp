#include "pullback/ops/shape/repeat.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/copy.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/index/search.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/reduce/cumsum.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/support/axes.h"
#include "pullback/ops/support/require.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

/// Each position `i`, `counts[i]` times.
Tensor repeated_positions(const Tensor& counts, std::optional<SymInt> total) {
  check(counts.dim() == 1 && kind_of(counts.dtype()) == DTypeKind::integer,
        "repeat_interleave: the repeats must be a vector of integers, got {} of shape {}", counts.dtype(),
        counts.shape());
  require_all(ge(counts, 0), "repeat_interleave: repeats can not be negative");
  if (total) require_all(eq(counts.sum(), *total), "repeat_interleave: output_size is not the sum of the repeats");
  const Tensor places = arange(total ? *total : counts.sum().item<int64_t>(), {.device = counts.device()});
  return searchsorted(cumsum(counts, 0), places, true).to(counts.dtype() == DType::int32 ? DType::int32 : DType::int64);
}

Tensor repeat_each(const Tensor& input, const Tensor& counts, std::optional<int64_t> axis,
                   std::optional<SymInt> total) {
  if (!axis) return repeat_each(input.flatten(), counts, 0, total);
  return index_select(input, *axis, repeated_positions(counts.expand(input.shape(*axis)), total));
}

Tensor repeat_each_equally(const Tensor& input, SymInt count, std::optional<int64_t> axis,
                           std::optional<SymInt> total) {
  Tensor repeated = repeat_interleave(input, count, axis);
  const SymInt length = repeated.shape(axis.value_or(0));
  if (total) check(*total == length, "repeat_interleave: output_size is {}, but the repeats give {}", *total, length);
  return repeated;
}

const Op repeat_composites[] = {
    composite<repeat>("repeat", "Tensor input, int[]... repeats"),
    composite<broadcast_tensors>("_broadcast_tensors", "Tensor[] tensors"),
    composite<meshgrid>("_meshgrid", "Tensor[] tensors, str indexing"),
    composite<cartesian_prod>("_cartesian_prod", "Tensor[] tensors"),
    composite<tile>("tile", "Tensor input, int[]... dims"),
    composite<repeat_each>(
        "repeat_interleave", "Tensor input, Tensor repeats, int? dim=None, *, int? output_size=None"),
    composite<repeat_each_equally>(
        "repeat_interleave", "Tensor input, int repeats, int? dim=None, *, int? output_size=None"),
    composite<repeated_positions>("repeat_interleave", "Tensor repeats, *, int? output_size=None"),
};

}  // namespace

Tensor repeat(const Tensor& input, ShapeRef counts) {
  const int64_t added = std::ssize(counts) - input.dim();
  check(added >= 0 && std::ranges::all_of(counts, [](SymInt count) { return count >= 0; }),
        "repeat: counts {} do not fit a tensor of shape {}", counts, input.shape());
  Shape spaced, tiled, merged;
  for (int64_t axis = 0; axis < std::ssize(counts); ++axis) {
    const SymInt size = axis < added ? 1 : input.shape(axis - added);
    for (const SymInt each : {SymInt(1), size}) spaced.push_back(each);
    for (const SymInt each : {counts[axis], size}) tiled.push_back(each);
    merged.push_back(counts[axis] * size);
  }
  return clone(input.view(spaced).expand(tiled), MemoryFormat::contiguous).view(merged);
}

Tensors broadcast_tensors(TensorList tensors) {
  Shape shape;
  for (const Tensor& tensor : tensors) broadcast_into(shape, tensor.shape(), "broadcast_tensors");
  Tensors spread;
  for (const Tensor& tensor : tensors) spread.push_back(tensor.shape() == shape ? tensor : tensor.expand(shape));
  return spread;
}

Tensors meshgrid(TensorList vectors, std::string_view indexing) {
  check(!vectors.empty(), "meshgrid: expected a non-empty list of tensors");
  check(indexing == "ij" || indexing == "xy", "meshgrid: indexing must be 'ij' or 'xy', got '{}'", indexing);
  const int64_t rank = std::ssize(vectors);
  Tensors lines;
  for (int64_t i = 0; i < rank; ++i) {
    check(vectors[i].dim() <= 1 && vectors[i].dtype() == vectors[0].dtype(),
          "meshgrid: expected vectors of {}, got {} of shape {}", vectors[0].dtype(), vectors[i].dtype(),
          vectors[i].shape());
    lines.push_back(laid_along(vectors[i].flatten(), indexing == "xy" && rank > 1 && i < 2 ? 1 - i : i, rank));
  }
  return broadcast_tensors(lines);
}

Tensor tile(const Tensor& input, ShapeRef counts) {
  Shape padded(std::max<int64_t>(input.dim() - std::ssize(counts), 0), 1);
  padded.append(counts.begin(), counts.end());
  return repeat(input, padded);
}

Tensor repeat_interleave(const Tensor& input, SymInt count, std::optional<int64_t> axis) {
  if (!axis) return repeat_interleave(input.flatten(), count, 0);
  check(count >= 0, "repeat_interleave: repeats can not be negative, got {}", count);
  const int64_t along = wrap_axis(*axis, input.dim());
  const Tensor spaced = input.unsqueeze(along + 1);
  Shape shape = spaced.shape().copy();
  shape[along + 1] = count;
  return clone(spaced.expand(shape), MemoryFormat::contiguous).flatten(along, along + 1);
}

Tensor cartesian_prod(TensorList vectors) {
  for (const Tensor& each : vectors) check(each.dim() == 1, "cartesian_prod: expected vectors, got {}", each.shape());
  return vectors.size() == 1 ? vectors[0] : stack(meshgrid(vectors), -1).flatten(0, -2);
}

}  // namespace pullback
