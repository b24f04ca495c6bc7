#include "pullback/ops/shape/slice.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/shape/cat.h"

namespace pullback {
namespace {

using namespace detail;

/// The public functions have checked this, except that an exported program was traced for sizes of at least 2.
void check_position(const Geometry& geometry, int64_t axis, SymInt position) {
  check<IndexError>(position >= 0 && position < geometry.shape[axis],
                    "index {} is out of bounds for dimension {} with size {}", position, axis, geometry.shape[axis]);
}

Geometry sliced(Geometry geometry, int64_t axis, SymInt start, SymInt length, SymInt step) {
  if (length > 0) {
    for (const SymInt position : {start, start + (length - 1) * step}) check_position(geometry, axis, position);
  }
  geometry.offset += start * geometry.strides[axis];
  geometry.shape[axis] = length;
  if (length > 1) geometry.strides[axis] *= step;
  return geometry;
}

Geometry selected(Geometry geometry, int64_t axis, SymInt index) {
  check_position(geometry, axis, index);
  geometry.offset += index * geometry.strides[axis];
  geometry.shape.erase(&geometry.shape[axis]);
  geometry.strides.erase(&geometry.strides[axis]);
  return geometry;
}

extern const Op slice_op;

const Op slice_scatter_op =
    primitive("_write_slice", "Tensor input, Tensor src, Axis dim, int start, int length, int step")
        .takes_complex()
        .shape([](const Tensor& input) { return TensorMeta{input.shape().copy(), input.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& input, const Tensor& source, int64_t axis, SymInt start,
                   SymInt length, SymInt step) {
          copy_elements(out, input);
          const Geometry part = sliced(out.geometry(), axis, start, length, step);
          copy_elements(plain_view(out, part), source);
        })
        .pullback(0, reads(),
                  [](const Derivation& c) {
                    Shape shape = c.shape(0).copy();
                    shape[c.arg<int64_t>(2)] = c.arg<SymInt>(4);
                    return slice_scatter_op(c.grad(), expanded_zeros(shape, c.grad().options()), c.arg<int64_t>(2),
                                            c.arg<SymInt>(3), c.arg<SymInt>(4), c.arg<SymInt>(5));
                  })
        .pullback(1, reads(),
                  [](const Derivation& c) {
                    return slice_op(c.grad(), c.arg<int64_t>(2), c.arg<SymInt>(3), c.arg<SymInt>(4), c.arg<SymInt>(5));
                  })
        .forward(Forward::linear)
        .batching(Batching::leading);

/// The gradient of a sliced tensor: `grad` within the slice and zero around it.
Tensor zero_padded(const Derivation& c, const Tensor& grad, SymInt step) {
  const auto axis = c.arg<int64_t>(1);
  return slice_scatter_op(
      expanded_zeros(c.shape(0), grad.options()), grad, axis, c.arg<SymInt>(2), grad.shape(axis), step);
}

const Op slice_op =
    primitive("_slice", "Tensor input, Axis dim, int start, int length, int step")
        .view([](const Tensor& input, int64_t axis, SymInt start, SymInt length, SymInt step) {
          return sliced(input.geometry(), axis, start, length, step);
        })
        .pullback(0, reads(), [](const Derivation& c) { return zero_padded(c, c.grad(), c.arg<SymInt>(4)); });

const Op select_op =
    primitive("_select", "Tensor input, Axis dim, int index")
        .view([](const Tensor& input, int64_t axis, SymInt index) { return selected(input.geometry(), axis, index); })
        .pullback(
            0, reads(), [](const Derivation& c) { return zero_padded(c, c.grad().unsqueeze(c.arg<int64_t>(1)), 1); });

// One node for all the pieces, so that their gradients are joined once instead of each being padded with zeros.
const Op split_op =
    primitive("_split", "Tensor input, Axis dim, int[] lengths")
        .view([](const Tensor& input, int64_t axis, ShapeRef lengths) {
          Geometries pieces;
          SymInt start = 0;
          for (const SymInt length : lengths) {
            pieces.push_back(sliced(input.geometry(), axis, start, length, 1));
            start += length;
          }
          return pieces;
        })
        .pullback(0, reads(), [](const Derivation& c) { return cat(c.grads(), c.arg<int64_t>(1)); })
        .returns_tuple();

const Op unbind_op =
    primitive("_unbind", "Tensor input, Axis dim")
        .view([](const Tensor& input, int64_t axis) {
          Geometries pieces;
          for (int64_t i = 0; i < input.size(axis); ++i) pieces.push_back(selected(input.geometry(), axis, i));
          return pieces;
        })
        .pullback(0, reads(), [](const Derivation& c) { return stack(c.grads(), c.arg<int64_t>(1)); })
        .returns_tuple();

struct SliceRange {
  SymInt start;
  SymInt length;
};

SliceRange resolve_slice(SymInt size, std::optional<SymInt> start, std::optional<SymInt> end, SymInt step) {
  check<ValueError>(step > 0, "slice: the step must be greater than zero, got {}", step);
  const auto within = [&](SymInt bound) {
    return bound < 0 ? std::max<SymInt>(bound + size, 0) : std::min(bound, size);
  };
  const SymInt first = start ? within(*start) : 0;
  const SymInt span = (end ? within(*end) : size) - first;
  if (span <= 0) return {first, 0};
  return {first, step == 1 ? span : (span - 1) / step + 1};
}

SymInt size_to_cut(const Tensor& input, int64_t axis, std::string_view op) {
  check(input.dim() > 0, "{}: the input must have at least one dimension", op);
  return input.shape(axis);
}

const Op slice_composites[] = {
    composite<select_scatter>("select_scatter", "Tensor input, Tensor src, int dim, int index"),
    composite<narrow>("narrow", "Tensor input, int dim, int start, int length"),
    composite<select>("select", "Tensor input, int dim, int index"),
    composite<split>("split", "Tensor input, int split_size, int dim=0"),
    composite<split_with_sizes>("split", "Tensor input, int[] split_size, int dim=0"),
    composite<split_with_sizes>("split_with_sizes", "Tensor input, int[] split_sizes, int dim=0"),
    composite<chunk>("chunk", "Tensor input, int chunks, int dim=0"),
    composite<unbind>("unbind", "Tensor input, int dim=0"),
    composite<slice_scatter>(
        "slice_scatter", "Tensor input, Tensor src, int dim=0, int? start=None, int? end=None, int step=1"),
};

}  // namespace

Tensor slice(const Tensor& input, int64_t axis, std::optional<SymInt> start, std::optional<SymInt> end, SymInt step) {
  const SliceRange range = resolve_slice(input.shape(axis), start, end, step);
  return slice_op(input, wrap_axis(axis, input.dim()), range.start, range.length, step);
}

Tensor narrow(const Tensor& input, int64_t axis, SymInt start, SymInt length) {
  const SymInt size = size_to_cut(input, axis, "narrow");
  check<IndexError>(start >= -size && start <= size, "narrow: start {} is out of range for size {}", start, size);
  if (start < 0) start += size;
  check(length >= 0 && length <= size - start, "narrow: start ({}) + length ({}) exceeds dimension size ({})", start,
        length, size);
  return slice_op(input, wrap_axis(axis, input.dim()), start, length, 1);
}

Tensor select(const Tensor& input, int64_t axis, SymInt index) {
  const SymInt size = input.shape(axis);
  check<IndexError>(
      index >= -size && index < size, "index {} is out of bounds for dimension {} with size {}", index, axis, size);
  return select_op(input, wrap_axis(axis, input.dim()), index < 0 ? index + size : index);
}

Tensors split(const Tensor& input, SymInt length, int64_t axis) {
  const SymInt size = size_to_cut(input, axis, "split");
  check(length > 0 || (length == 0 && size == 0), "split: cannot cut size {} into pieces of {}", size, length);
  Shape lengths(size == 0 ? 0 : ((size - 1) / length).value(), length);
  lengths.push_back(size - length * std::ssize(lengths));
  return split_with_sizes(input, lengths, axis);
}

Tensors split_with_sizes(const Tensor& input, ShapeRef lengths, int64_t axis) {
  SymInt total = 0;
  for (const SymInt length : lengths) {
    check(length >= 0, "split: sizes must not be negative, got {}", lengths);
    total += length;
  }
  check(total == size_to_cut(input, axis, "split"), "split: sizes {} do not sum to {}, the size of dimension {}",
        lengths, input.shape(axis), axis);
  return split_op.results(input, wrap_axis(axis, input.dim()), lengths);
}

Tensors chunk(const Tensor& input, int64_t chunks, int64_t axis) {
  check(chunks > 0, "chunk: the number of chunks must be greater than 0, got {}", chunks);
  const SymInt size = size_to_cut(input, axis, "chunk");
  return size == 0 ? split_with_sizes(input, Shape(chunks, 0), axis) : split(input, (size - 1) / chunks + 1, axis);
}

Tensors unbind(const Tensor& input, int64_t axis) {
  return input.size(axis) == 0 ? Tensors() : unbind_op.results(input, wrap_axis(axis, input.dim()));
}

Tensor slice_scatter(const Tensor& input, const Tensor& source, int64_t axis, std::optional<SymInt> start,
                     std::optional<SymInt> end, SymInt step) {
  const SliceRange range = resolve_slice(input.shape(axis), start, end, step);
  axis = wrap_axis(axis, input.dim());
  Shape expected = input.shape().copy();
  expected[axis] = range.length;
  check(
      source.shape() == expected, "slice_scatter: the source has shape {}, but the slice {}", source.shape(), expected);
  return slice_scatter_op(input, source, axis, range.start, range.length, step);
}

Tensor Tensor::narrow(int64_t axis, SymInt start, SymInt length) const {
  return pullback::narrow(*this, axis, start, length);
}

Tensor Tensor::select(int64_t axis, SymInt index) const { return pullback::select(*this, axis, index); }

Tensor detail::trimmed(const Tensor& input, int64_t axis, SymInt front, SymInt back) {
  return slice(input, axis, front, std::max<SymInt>(input.shape(axis) - back, 0));
}

Tensor select_scatter(const Tensor& input, const Tensor& source, int64_t axis, SymInt index) {
  const Tensor replaced = select(input, axis, index);
  check(source.shape() == replaced.shape(), "select_scatter: the source has shape {}, but the slice {}", source.shape(),
        replaced.shape());
  const SymInt start = index < 0 ? index + input.shape(axis) : index;
  return slice_scatter(input, source.unsqueeze(axis), axis, start, start + 1);
}

}  // namespace pullback
