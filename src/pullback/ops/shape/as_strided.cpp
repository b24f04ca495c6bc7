#include "pullback/ops/shape/as_strided.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

Tensor laid_out(const Tensor& base, ShapeRef strides) {
  Tensor copy = allocate_tensor(base.shape().copy(), strides.copy(), base.dtype(), Device::cpu);
  copy_elements(copy, base);
  return copy;
}

Shape with_leading(SymInt first, ShapeRef rest) {
  Shape list{first};
  list.append(rest.begin(), rest.end());
  return list;
}

/// The batching rule of `read_view_op` and `write_view_op`. The samples are laid out one after another.
Tensors batch_view_op(const BatchedCall& b) {
  const Args args = b.call.args;
  const SymInt span = memory_span(b.call.input(0).shape().from(1), args[1].as<ShapeRef>());
  const Shape base_strides = with_leading(span, args[1].as<ShapeRef>());
  const Shape shape = with_leading(b.size, args[2].as<ShapeRef>());
  const Shape strides = with_leading(span, args[3].as<ShapeRef>());
  SmallVector<Arg, 6> batched{args[0], base_strides, shape, strides};
  batched.append(args.begin() + 4, args.end());
  return dispatch(b.call.with(batched));
}

SymInt end_of(const Geometry& geometry) { return geometry.offset + memory_span(geometry.shape, geometry.strides); }

/// The offset in memory of each element, flattened.
Tensor memory_positions(const Geometry& geometry, Device device) {
  const auto& [shape, strides, offset] = geometry;
  Tensor positions = full({}, offset.value(), {.device = device});
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    positions = positions.unsqueeze(-1) + arange(shape[axis], {.device = device}) * strides[axis];
  }
  return positions.flatten();
}

/// Zeros for all the memory that a view and its input reach, and where the elements of each lie in it.
struct CommonMemory {
  CommonMemory(const Geometry& view, const Geometry& input, TensorOptions options)
      : zeros(expanded_zeros(std::max(end_of(view), end_of(input)), options)),
        of_view(memory_positions(view, zeros.device())),
        of_input(memory_positions(input, zeros.device())) {}

  Tensor zeros;
  Tensor of_view;
  Tensor of_input;
};

/// The gradient of a view of raw memory. An element seen several times gets the sum; elements of the input that share
/// one place in memory share its gradient.
Tensor gradient_through_memory(const Tensor& grad, const Geometry& view, const Geometry& input) {
  const CommonMemory memory(view, input, grad.options());
  const Tensor sums = index_put(memory.zeros, memory.of_view, grad.flatten(), true);
  const Tensor sharers = index_put(memory.zeros, memory.of_input, ones({}, grad.options()), true);
  return (index(sums, memory.of_input) / index(sharers, memory.of_input)).reshape(input.shape);
}

Tensor tangent_through_memory(const Tensor& tangent, const Geometry& view, const Geometry& input) {
  const CommonMemory memory(view, input, tangent.options());
  return index(index_put(memory.zeros, memory.of_input, tangent.flatten()), memory.of_view).reshape(view.shape);
}

/// Applies a derivative that works through memory, such as `gradient_through_memory`, to the geometries of an
/// `_as_strided` call.
template <auto derivative>
Tensor through_strided_view(const Derivation& c, ShapeRef input_shape) {
  return derivative(c.grad(), {c.arg<ShapeRef>(1).copy(), c.arg<ShapeRef>(2).copy(), c.arg<SymInt>(3)},
                    {input_shape.copy(), c.arg<ShapeRef>(4).copy(), c.arg<SymInt>(5)});
}

// The input's own strides and offset are arguments because its gradient depends on them.
const Op as_strided_op =
    primitive("_as_strided", "Tensor input, int[] size, int[] stride, int offset, int[] input_stride, int input_offset")
        .view([](const Tensor& input, ShapeRef shape, ShapeRef strides, SymInt offset) {
          const SymInt span = memory_span(shape, strides);
          const auto available = static_cast<int64_t>(input.impl()->storage->bytes()) / item_size(input.dtype());
          check(input.device() == Device::meta || span == 0 || offset + span <= available,
                "as_strided: sizes {}, strides {} and offset {} are out of bounds for a storage of {} elements", shape,
                strides, offset, available);
          return Geometry{shape.copy(), strides.copy(), offset};
        })
        .pullback(0, reads(), [](auto& c) { return through_strided_view<gradient_through_memory>(c, c.shape(0)); })
        .tangent([](auto& c) { return through_strided_view<tangent_through_memory>(c, c.input(0).shape()); })
        .batching([](const BatchedCall& b) {
          const Tensor& input = b.call.input(0);
          const Args args = b.call.args;
          return Tensors{as_strided(
              input, with_leading(b.size, args[1].as<ShapeRef>()),
              with_leading(input.geometry().strides[0], args[2].as<ShapeRef>()), args[3].as<SymInt>())};
        });

const Op unfold_op =
    primitive("_unfold", "Tensor input, Axis dim, int size, int step")
        .view([](const Tensor& input, int64_t axis, SymInt size, SymInt step) {
          Geometry windows = input.geometry();
          windows.shape.push_back(size);
          windows.strides.push_back(input.geometry().strides[axis]);
          windows.shape[axis] = (input.shape(axis) - size) / step + 1;
          if (windows.shape[axis] > 1) windows.strides[axis] *= step;
          return windows;
        })
        .axes([](const Tensor& input, int64_t axis) {
          std::string letters;
          for (int64_t each = 0; each < input.dim(); ++each)
            letters += each == axis ? '_' : static_cast<char>('a' + each);
          return fmt::format("{0}->{0}_", letters);
        })
        .pullback(0, reads(), [](const Derivation& c) {
          const auto axis = c.arg<int64_t>(1);
          const Tensor places = arange(c.shape(0)[axis], {.device = c.grad().device()});
          return index_put(
              expanded_zeros(c.shape(0), c.grad().options()),
              unfold_axis(places, 0, c.arg<SymInt>(2), c.arg<SymInt>(3)), movedim(c.grad(), -1, axis + 1), true, axis);
        });

const Op as_strided_composites[] = {
    composite<unfold_axis>("unfold", "Tensor input, int dimension, int size, int step"),
    composite<as_strided>("as_strided", "Tensor input, int[] size, int[] stride, int? storage_offset=None"),
};

/// The gradient of a view's base. A view that repeats elements gathers their gradients first.
Tensor base_gradient(const Derivation& c) {
  const ShapeRef strides = c.arg<ShapeRef>(3);
  Shape distinct = c.arg<ShapeRef>(2).copy();
  for (size_t axis = 0; axis < distinct.size(); ++axis) {
    if (strides[axis] == 0) distinct[axis] = 1;
  }
  const Tensor grad = sum_to_size(c.grad(), distinct);
  if (!may_overlap(distinct, strides)) {
    return write_view_op(
        expanded_zeros(c.shape(0), grad.options()), c.arg<ShapeRef>(1), distinct, strides, c.arg<SymInt>(4), grad);
  }
  return gradient_through_memory(
      grad, {distinct, strides.copy(), c.arg<SymInt>(4)}, {c.shape(0).copy(), c.arg<ShapeRef>(1).copy(), 0});
}

/// Applies one of the two ops below to the gradient, with the view of the call that is being differentiated.
template <class... Values>
Tensor with_same_view(const Op& op, const Derivation& c, const Values&... values) {
  return op(c.grad(), c.arg<ShapeRef>(1), c.arg<ShapeRef>(2), c.arg<ShapeRef>(3), c.arg<SymInt>(4), values...);
}

}  // namespace

// Exported programs hold the names of these two primitives, so they cannot change.
const Op detail::read_view_op =
    primitive("_read_window", "Tensor base, int[] base_stride, int[] size, int[] stride, int offset")
        .takes_complex()
        .shape([](const Tensor& base, ShapeRef, ShapeRef shape) { return TensorMeta{shape.copy(), base.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& base, ShapeRef base_strides, ShapeRef shape, ShapeRef strides,
                   SymInt offset) {
          const Tensor memory = ShapeRef(base.geometry().strides) == base_strides ? base : laid_out(base, base_strides);
          copy_elements(out, plain_view(memory, {shape.copy(), strides.copy(), memory.geometry().offset + offset}));
        })
        .pullback(0, reads(), base_gradient)
        .forward(Forward::linear)
        .batching(batch_view_op);

const Op detail::write_view_op =
    primitive("_write_window", "Tensor base, int[] base_stride, int[] size, int[] stride, int offset, Tensor values")
        .takes_complex()
        .shape([](const Tensor& base, ShapeRef strides) {
          return TensorMeta{base.shape().copy(), base.dtype(), strides.copy()};
        })
        .kernel([](const Tensor& out, const Tensor& base, ShapeRef, ShapeRef shape, ShapeRef strides, SymInt offset,
                   const Tensor& values) {
          copy_elements(out, base);
          copy_elements(plain_view(out, {shape.copy(), strides.copy(), offset}), values);
        })
        .pullback(0, reads(),
                  [](const Derivation& c) {
                    return with_same_view(write_view_op, c, expanded_zeros(c.arg<ShapeRef>(2), c.grad().options()));
                  })
        .pullback(5, reads(), [](const Derivation& c) { return with_same_view(read_view_op, c); })
        .forward(Forward::linear)
        .batching(batch_view_op);

Tensor as_strided(const Tensor& input, ShapeRef shape, ShapeRef strides, std::optional<SymInt> offset) {
  const auto negative = [](SymInt size) { return size < 0; };
  const Geometry& own = input.geometry();
  check(shape.size() == strides.size() && std::ranges::none_of(shape, negative) &&
            std::ranges::none_of(strides, negative) && offset.value_or(0) >= 0,
        "as_strided: expected as many strides as sizes and nothing negative, got {}, {} and offset {}", shape, strides,
        offset.value_or(0));
  return as_strided_op(input, shape, strides, offset.value_or(own.offset), own.strides, own.offset);
}

Tensor unfold_axis(const Tensor& input, int64_t axis, SymInt size, SymInt step) {
  axis = wrap_axis(axis, input.dim());
  if (input.dim() == 0) return unfold_axis(input.unsqueeze(0), 0, size, step).select(0, 0);
  check(size >= 0 && size <= input.shape(axis) && step > 0,
        "unfold: windows of size {} and step {} do not fit dimension {} of shape {}", size, step, axis, input.shape());
  return unfold_op(input, axis, size, step);
}

}  // namespace pullback
