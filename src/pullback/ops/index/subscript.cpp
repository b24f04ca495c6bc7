#include "pullback/ops/index/subscript.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/copy.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/shape/slice.h"

namespace pullback {
namespace {

using namespace detail;

bool is_mask(const Tensor& tensor) { return tensor.dtype() == DType::boolean || tensor.dtype() == DType::uint8; }

int64_t axes_consumed(const Subscript& subscript) {
  if (const auto* tensor = std::get_if<Tensor>(&subscript)) return is_mask(*tensor) ? tensor->dim() : 1;
  return std::holds_alternative<SymInt>(subscript) || std::holds_alternative<Slice>(subscript) ? 1 : 0;
}

/// What is left once numbers, slices and new axes have been applied as views.
struct Selection {
  Tensor view;
  Tensors indices;  ///< For consecutive axes of `view`.
  int64_t first = 0;
  bool is_copy = false;
};

/// A copy of a slice whose step is negative.
Tensor reversed_slice(const Tensor& input, int64_t axis, const Slice& range) {
  const auto mirrored = [](std::optional<SymInt> bound) { return bound ? std::optional(-1 - *bound) : bound; };
  const Tensor backwards = -1 - arange(input.shape(axis), {.device = input.device()});
  return index(input, slice(backwards, 0, mirrored(range.start), mirrored(range.end), -range.step), axis);
}

/// Applies the subscripts that are views. A negative step needs a copy, so it is allowed only if `may_copy` is set.
Selection apply_views(const Tensor& input, ListRef<Subscript> subscripts, bool may_copy = false) {
  int64_t unnamed = input.dim();
  for (const Subscript& subscript : subscripts) unnamed -= axes_consumed(subscript);
  check<IndexError>(unnamed >= 0, "too many indices for tensor of dimension {}", input.dim());

  Selection chosen{input};
  Tensor& view = chosen.view;
  Ints indexed_axes;
  int64_t axis = 0;
  const auto add_index = [&](const Tensor& positions) {
    chosen.indices.push_back(positions);
    indexed_axes.push_back(axis++);
  };
  for (const Subscript& subscript : subscripts) {
    if (const auto* position = std::get_if<SymInt>(&subscript)) {
      view = select(view, axis, *position);
    } else if (const auto* range = std::get_if<Slice>(&subscript)) {
      if (may_copy && range->step < 0) {
        view = reversed_slice(view, axis, *range);
        chosen.is_copy = true;
      } else if (range->start || range->end || range->step != 1) {
        view = slice(view, axis, range->start, range->end, range->step);
      }
      ++axis;
    } else if (std::holds_alternative<NewAxis>(subscript)) {
      view = view.unsqueeze(axis++);
    } else if (std::holds_alternative<Ellipsis>(subscript)) {
      axis += std::exchange(unnamed, 0);
    } else if (const auto& tensor = std::get<Tensor>(subscript); !is_mask(tensor)) {
      add_index(tensor);
    } else {
      // A mask without axes selects from a new axis of size 1.
      if (tensor.dim() == 0) view = view.unsqueeze(axis);
      const Tensor mask = tensor.dim() == 0 ? tensor.unsqueeze(0) : tensor;
      check<IndexError>(mask.shape() == view.shape().from(axis).first(mask.dim()),
                        "the shape of the mask {} does not match the indexed tensor {} at dimension {}", mask.shape(),
                        view.shape(), axis);
      for (const Tensor& positions : unbind(nonzero(mask), 1)) add_index(positions);
    }
  }

  if (indexed_axes.empty()) return chosen;
  if (indexed_axes.back() - indexed_axes.front() + 1 == std::ssize(indexed_axes)) {
    chosen.first = indexed_axes.front();
  } else {
    // As in NumPy, if the indexed axes are not adjacent, the axes of the indices come first in the result.
    Ints front;
    for (int64_t place = 0; place < std::ssize(indexed_axes); ++place) front.push_back(place);
    view = movedim(view, indexed_axes, front);
  }
  return chosen;
}

/// A value may have more axes than its destination if the extra, leading ones have size 1.
Tensor without_leading_ones(const Tensor& value) {
  size_t ones = 0;
  while (ones < value.shape().size() && value.shape()[ones] == 1) ++ones;
  return ones == 0 ? value : value.view(value.shape().from(ones));
}

Selection apply_masks(const Tensor& input, TensorList indices) {
  return apply_views(input, std::vector<Subscript>(indices.begin(), indices.end()));
}

/// Whether the assignment writes one value under one mask. That needs no list of positions, so it also works where the
/// mask's contents cannot be read.
bool fills_mask(const Tensor& input, TensorList indices, const Tensor& value) {
  return indices.size() == 1 && indices[0].dtype() == DType::boolean && indices[0].shape() == input.shape() &&
         value.dim() == 0;
}

constexpr std::string_view kIndexPut = "Tensor input, Tensor[] indices, Tensor values, bool accumulate=False";

// The ops that Python calls by name. Like subscripts, they accept masks among their indices.
const Op subscript_composites[] = {
    composite("index_put", kIndexPut,
              [](const Tensor& input, TensorList indices, const Tensor& values, bool accumulate) {
                if (!accumulate && fills_mask(input, indices, values)) return masked_fill(input, indices[0], values);
                const Selection chosen = apply_masks(input, indices);
                const Tensor result = index_put(chosen.view, chosen.indices, values, accumulate);
                return result.dim() == input.dim() ? result : result.view(input.shape());
              }),
    composite("index_put_", kIndexPut,
              [](const Tensor& input, TensorList indices, const Tensor& values, bool accumulate) {
                if (!accumulate && fills_mask(input, indices, values))
                  return input.copy_(masked_fill(input, indices[0], values));
                const Selection chosen = apply_masks(input, indices);
                index_put_(chosen.view, chosen.indices, values, accumulate);
                return input;
              }),
};

}  // namespace

Tensor get_item(const Tensor& input, ListRef<Subscript> subscripts) {
  const Selection chosen = apply_views(input, subscripts, true);
  if (!chosen.indices.empty()) return index(chosen.view, chosen.indices, chosen.first);
  if (chosen.is_copy)
    chosen.view.impl()->storage->make_read_only(
        "a slice with a negative step, which is a copy. Write to a clone(), or use flip()");
  return chosen.view.is_same(input) ? alias(input) : chosen.view;
}

void set_item(const Tensor& input, ListRef<Subscript> subscripts, const Operand& value) {
  if (const auto* mask = subscripts.size() == 1 ? std::get_if<Tensor>(&subscripts[0]) : nullptr;
      mask != nullptr && fills_mask(input, *mask, *value)) {
    input.copy_(masked_fill(input, *mask, value));
    return;
  }
  const Selection chosen = apply_views(input, subscripts);
  const Tensor values = without_leading_ones(*value);
  if (chosen.indices.empty()) {
    chosen.view.copy_(values);
  } else {
    index_put_(chosen.view, chosen.indices, values.dim() == 0 ? detail::as_element_of(input, values) : values, false,
               chosen.first);
  }
}

}  // namespace pullback
