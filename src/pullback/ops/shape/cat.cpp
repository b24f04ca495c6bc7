#include "pullback/ops/shape/cat.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/ops/support/channels_last.h"

namespace pullback {
namespace {

using namespace detail;

// The lengths are an argument so that the pullback need not save the tensors.
const Op cat_op =
    primitive("_cat", "Tensor[] tensors, Axis dim, int[] lengths, DType dtype")
        .takes_complex()
        .shape([](TensorList tensors, int64_t axis, ShapeRef lengths, DType dtype) {
          Shape shape = tensors[0].shape().copy();
          for (const SymInt length : lengths.from(1)) shape[axis] += length;
          return TensorMeta{std::move(shape), dtype};
        })
        .kernel([](const Tensor& out, TensorList tensors, int64_t axis) {
          Geometry part = out.geometry();
          for (const Tensor& tensor : tensors) {
            part.shape[axis] = tensor.shape(axis);
            copy_elements(plain_view(out, part), tensor);
            part.offset += part.shape[axis] * part.strides[axis];
          }
        })
        .form(KernelForm::join)
        .joint_pullback(
            {0}, reads(),
            [](const Derivation& c) { return split_with_sizes(c.grad(), c.arg<ShapeRef>(2), c.arg<int64_t>(1)); })
        .forward(Forward::linear)
        .batching(Batching::leading);

/// A vector becomes a row, and a matrix gains a last axis.
Tensor at_least(const Tensor& input, int64_t rank) {
  return input.dim() >= rank ? input : at_least(input.unsqueeze(input.dim() == 2 ? 2 : 0), rank);
}

template <int64_t rank, int64_t axis>
Tensor stack_at_least(TensorList tensors) {
  check(!tensors.empty(), "{}stack: expected a non-empty list of tensors", "vhd"[axis]);
  Tensors pieces;
  for (const Tensor& tensor : tensors) pieces.push_back(at_least(tensor, rank));
  return cat(pieces, std::min(axis, pieces[0].dim() - 1));
}

const Op cat_composites[] = {
    composite<cat>("cat", "Tensor[] tensors, int dim=0"),
    composite<stack>("stack", "Tensor[] tensors, int dim=0"),
    composite<vstack>("vstack", "Tensor[] tensors"),
    composite<hstack>("hstack", "Tensor[] tensors"),
    composite<dstack>("dstack", "Tensor[] tensors"),
    composite<column_stack>("column_stack", "Tensor[] tensors"),
    composite<at_least>("_atleast", "Tensor input, int rank"),
};

}  // namespace

Tensor cat(TensorList tensors, int64_t axis) {
  check<ValueError>(!tensors.empty(), "cat: expected a non-empty list of tensors");
  // A vector of size 0 may be joined with any shape, because programs use one to start a tensor that they grow.
  const auto is_empty_vector = [](const Tensor& tensor) { return tensor.dim() == 1 && tensor.shape(0) == 0; };
  const Tensor* found = std::ranges::find_if_not(tensors, is_empty_vector);
  const Tensor& first = found != tensors.end() ? *found : tensors[0];
  check(first.dim() > 0, "cat: a zero-dimensional tensor cannot be concatenated");
  axis = wrap_axis(axis, first.dim());
  Shape expected = first.shape().copy();
  Tensors pieces;
  Shape lengths;
  DType dtype = first.dtype();
  for (const Tensor& tensor : tensors) {
    expected[axis] = tensor.dim() == first.dim() ? tensor.shape(axis) : 0;
    pieces.push_back(is_empty_vector(tensor) ? tensor.view(expected) : tensor);
    check(pieces.back().shape() == expected, "cat: sizes of tensors must match except in dimension {}, got {} and {}",
          axis, first.shape(), tensor.shape());
    lengths.push_back(expected[axis]);
    dtype = promote_types(dtype, tensor.dtype());
  }
  if (!std::ranges::all_of(pieces, suggests_channels_last)) return cat_op(TensorList(pieces), axis, lengths, dtype);
  for (Tensor& piece : pieces) piece = movedim(piece, 1, -1);
  const int64_t moved = axis == 1 ? first.dim() - 1 : std::max<int64_t>(axis - 1, 0);
  return movedim(cat_op(TensorList(pieces), moved, lengths, dtype), -1, 1);
}

Tensor stack(TensorList tensors, int64_t axis) {
  check(!tensors.empty(), "stack: expected a non-empty list of tensors");
  Tensors pieces;
  for (const Tensor& tensor : tensors) {
    check(tensor.shape() == tensors[0].shape(), "stack expects each tensor to be equal size, but got {} and {}",
          tensors[0].shape(), tensor.shape());
    pieces.push_back(tensor.unsqueeze(axis));
  }
  return cat(pieces, axis);
}

Tensor vstack(TensorList tensors) { return stack_at_least<2, 0>(tensors); }

Tensor hstack(TensorList tensors) { return stack_at_least<1, 1>(tensors); }

Tensor dstack(TensorList tensors) { return stack_at_least<3, 2>(tensors); }

Tensor column_stack(TensorList tensors) {
  Tensors columns;
  for (const Tensor& each : tensors) columns.push_back(each.dim() < 2 ? each.reshape({each.sym_numel(), 1}) : each);
  return stack_at_least<2, 1>(columns);
}

Tensor atleast_1d(const Tensor& input) { return at_least(input, 1); }

Tensor atleast_2d(const Tensor& input) { return at_least(input, 2); }

Tensor atleast_3d(const Tensor& input) { return at_least(input, 3); }

}  // namespace pullback
