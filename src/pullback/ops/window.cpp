#include "pullback/ops/window.h"

#include "pullback/core/kernel_support.h"
#include "pullback/core/op_builder.h"
#include "pullback/ops/ops.h"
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

/// Each sample gets memory of its own, after that of the one before.
Tensors batch_window(const BatchedCall& b) {
  const Args args = b.call.args;
  const SymInt span = memory_span(b.call.input(0).shape().from(1), args[1].as<ShapeRef>());
  const Shape base_strides = with_leading(span, args[1].as<ShapeRef>());
  const Shape shape = with_leading(b.size, args[2].as<ShapeRef>());
  const Shape strides = with_leading(span, args[3].as<ShapeRef>());
  SmallVector<Arg, 6> batched{args[0], base_strides, shape, strides};
  batched.append(args.begin() + 4, args.end());
  return dispatch(b.call.with(batched));
}

/// The offset in memory of each element, flattened.
Tensor memory_positions(ShapeRef shape, ShapeRef strides, SymInt offset, Device device) {
  Tensor positions = full({}, offset.value(), {.device = device});
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    positions = positions.unsqueeze(-1) + arange(shape[axis], {.device = device}) * strides[axis];
  }
  return positions.flatten();
}

/// The gradient of a view of raw memory. An element seen several times gets the sum; elements of the input that share
/// one place in memory share its gradient.
Tensor gradient_through_memory(const Tensor& grad, const Geometry& view, const Geometry& input) {
  const SymInt extent = std::max(
      view.offset + memory_span(view.shape, view.strides), input.offset + memory_span(input.shape, input.strides));
  const Tensor memory = expanded_zeros(extent, grad.options());
  const Tensor own = memory_positions(input.shape, input.strides, input.offset, grad.device());
  const Tensor seen = memory_positions(view.shape, view.strides, view.offset, grad.device());
  const Tensor shares = index_put(memory, own, ones({}, grad.options()), true);
  return (index(index_put(memory, seen, grad.flatten(), true), own) / index(shares, own)).reshape(input.shape);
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
        .pullback(0, reads(),
                  [](const Derivation& c) {
                    return gradient_through_memory(
                        c.grad(), {c.arg<ShapeRef>(1).copy(), c.arg<ShapeRef>(2).copy(), c.arg<SymInt>(3)},
                        {c.shape(0).copy(), c.arg<ShapeRef>(4).copy(), c.arg<SymInt>(5)});
                  })
        .tangent([](const Derivation& c) {
          const Tensor own =
              memory_positions(c.input(0).shape(), c.arg<ShapeRef>(4), c.arg<SymInt>(5), c.grad().device());
          const Tensor seen =
              memory_positions(c.arg<ShapeRef>(1), c.arg<ShapeRef>(2), c.arg<SymInt>(3), c.grad().device());
          const SymInt extent = std::max(c.arg<SymInt>(3) + memory_span(c.arg<ShapeRef>(1), c.arg<ShapeRef>(2)),
                                         c.arg<SymInt>(5) + memory_span(c.input(0).shape(), c.arg<ShapeRef>(4)));
          return index(index_put(expanded_zeros(extent, c.grad().options()), own, c.grad().flatten()), seen)
              .reshape(c.arg<ShapeRef>(1));
        })
        .batching([](const BatchedCall& b) {
          const Tensor& input = b.call.input(0);
          const Args args = b.call.args;
          return Tensors{as_strided(
              input, with_leading(b.size, args[1].as<ShapeRef>()),
              with_leading(input.geometry().strides[0], args[2].as<ShapeRef>()), args[3].as<SymInt>())};
        });

Geometry diagonal_of(const Geometry& whole, int64_t offset, int64_t rows, int64_t columns) {
  Geometry line{{}, {}, whole.offset};
  for (int64_t axis = 0; axis < std::ssize(whole.shape); ++axis) {
    if (axis == rows || axis == columns) continue;
    line.shape.push_back(whole.shape[axis]);
    line.strides.push_back(whole.strides[axis]);
  }
  const SymInt first_row = std::max<SymInt>(-SymInt(offset), 0);
  const SymInt first_column = std::max<SymInt>(offset, 0);
  line.shape.push_back(
      std::max<SymInt>(std::min(whole.shape[rows] - first_row, whole.shape[columns] - first_column), 0));
  line.strides.push_back(whole.strides[rows] + whole.strides[columns]);
  if (line.shape.back() > 0) line.offset += first_row * whole.strides[rows] + first_column * whole.strides[columns];
  return line;
}

Tensor diagonal_scatter(const Tensor& input, const Tensor& values, int64_t offset, int64_t rows, int64_t columns) {
  check(input.dim() >= 2, "diagonal_scatter: the input must have at least 2 dimensions, got shape {}", input.shape());
  const Ints axes = wrap_axes({rows, columns}, input.dim(), "diagonal_scatter");
  const Shape strides = contiguous_strides(input.shape());
  const Geometry line = diagonal_of({input.shape().copy(), strides, 0}, offset, axes[0], axes[1]);
  check(values.shape() == line.shape, "diagonal_scatter: the source has shape {}, but the diagonal {}", values.shape(),
        line.shape);
  return write_window_op(input, strides, line.shape, line.strides, line.offset, values);
}

Tensor on_diagonal(const Tensor& values, ShapeRef shape, int64_t offset, int64_t rows, int64_t columns) {
  return diagonal_scatter(expanded_zeros(shape, values.options()), values, offset, rows, columns);
}

const Op diagonal_op =
    primitive("_diagonal", "Tensor input, int offset, Axis dim1, Axis dim2")
        .view([](const Tensor& input, int64_t offset, int64_t rows, int64_t columns) {
          return diagonal_of(input.geometry(), offset, rows, columns);
        })
        .pullback(0, reads(), [](const Derivation& c) {
          return on_diagonal(c.grad(), c.shape(0), c.arg<int64_t>(1), c.arg<int64_t>(2), c.arg<int64_t>(3));
        });

Tensor diag(const Tensor& input, int64_t offset) {
  check(input.dim() == 1 || input.dim() == 2, "diag: expected a vector or a matrix, got shape {}", input.shape());
  return input.dim() == 1 ? diag_embed(input, offset) : diagonal(input, offset).clone();
}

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

/// With `wrap`, the diagonal of a tall matrix starts again after a row is skipped.
Tensor fill_diagonal(const Tensor& input, Scalar value, bool wrap) {
  check(input.dim() >= 2, "fill_diagonal_: the input must have at least 2 dimensions, got shape {}", input.shape());
  check(input.dim() == 2 || std::ranges::count(input.shape(), input.shape(0)) == input.dim(),
        "fill_diagonal_: all dimensions must have one size, got shape {}", input.shape());
  for (SymInt row = 0; row < input.shape(0); row += input.shape(1) + 1) {
    Tensor line = slice(input, 0, row, {});
    while (line.dim() > 1) line = diagonal(line);
    line.fill_(value);
    if (!wrap) break;
  }
  return input;
}

const Op window_composites[] = {
    composite<fill_diagonal>("fill_diagonal_", "Tensor input, Scalar fill_value, bool wrap=False"),
    composite<unfold_axis>("unfold", "Tensor input, int dimension, int size, int step"),
    composite<diagonal_scatter>("diagonal_scatter", "Tensor input, Tensor src, int offset=0, int dim1=0, int dim2=1"),
    composite<as_strided>("as_strided", "Tensor input, int[] size, int[] stride, int? storage_offset=None"),
    composite<diagonal>("diagonal", "Tensor input, int offset=0, int dim1=0, int dim2=1"),
    composite<diag_embed>("diag_embed", "Tensor input, int offset=0, int dim1=-2, int dim2=-1"),
    composite<diag>("diag", "Tensor input, int diagonal=0"),
};

/// The gradient of a window's base. A window that repeats elements gathers their gradients first.
Tensor spread_window_gradient(const Derivation& c) {
  const ShapeRef strides = c.arg<ShapeRef>(3);
  Shape distinct = c.arg<ShapeRef>(2).copy();
  for (size_t axis = 0; axis < distinct.size(); ++axis) {
    if (strides[axis] == 0) distinct[axis] = 1;
  }
  const Tensor grad = sum_to_size(c.grad(), distinct);
  if (!may_overlap(distinct, strides)) {
    return write_window_op(
        expanded_zeros(c.shape(0), grad.options()), c.arg<ShapeRef>(1), distinct, strides, c.arg<SymInt>(4), grad);
  }
  return gradient_through_memory(
      grad, {distinct, strides.copy(), c.arg<SymInt>(4)}, {c.shape(0).copy(), c.arg<ShapeRef>(1).copy(), 0});
}

/// Applies a window op to the gradient, with the window of the call that is being differentiated.
template <class... Values>
Tensor in_same_window(const Op& op, const Derivation& c, const Values&... values) {
  return op(c.grad(), c.arg<ShapeRef>(1), c.arg<ShapeRef>(2), c.arg<ShapeRef>(3), c.arg<SymInt>(4), values...);
}

}  // namespace

const Op detail::read_window_op =
    primitive("_read_window", "Tensor base, int[] base_stride, int[] size, int[] stride, int offset")
        .shape([](const Tensor& base, ShapeRef, ShapeRef shape) { return TensorMeta{shape.copy(), base.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& base, ShapeRef base_strides, ShapeRef shape, ShapeRef strides,
                   SymInt offset) {
          const Tensor memory = ShapeRef(base.geometry().strides) == base_strides ? base : laid_out(base, base_strides);
          copy_elements(out, plain_view(memory, {shape.copy(), strides.copy(), memory.geometry().offset + offset}));
        })
        .pullback(0, reads(), spread_window_gradient)
        .forward(Forward::linear)
        .batching(batch_window);

const Op detail::write_window_op =
    primitive("_write_window", "Tensor base, int[] base_stride, int[] size, int[] stride, int offset, Tensor values")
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
                    return in_same_window(write_window_op, c, expanded_zeros(c.arg<ShapeRef>(2), c.grad().options()));
                  })
        .pullback(5, reads(), [](const Derivation& c) { return in_same_window(read_window_op, c); })
        .forward(Forward::linear)
        .batching(batch_window);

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

Tensor diagonal(const Tensor& input, int64_t offset, int64_t axis1, int64_t axis2) {
  const Ints axes = wrap_axes({axis1, axis2}, input.dim(), "diagonal");
  return diagonal_op(input, offset, axes[0], axes[1]);
}

Tensor diag_embed(const Tensor& input, int64_t offset, int64_t axis1, int64_t axis2) {
  const SymInt side = input.shape(-1) + std::max<SymInt>(offset, -SymInt(offset));
  const Ints axes = wrap_axes({axis1, axis2}, input.dim() + 1, "diag_embed");
  Shape shape = ShapeRef(input.shape().first(input.dim() - 1)).copy();
  shape.insert(shape.begin() + std::min(axes[0], axes[1]), side);
  shape.insert(shape.begin() + std::max(axes[0], axes[1]), side);
  return on_diagonal(input, shape, offset, axes[0], axes[1]);
}

}  // namespace pullback
