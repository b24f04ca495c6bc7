#include "pullback/ops/join.h"

#include "pullback/core/kernel_support.h"
#include "pullback/core/op_builder.h"
#include "pullback/ops/copy.h"
#include "pullback/ops/creation.h"
#include "pullback/ops/reshape.h"
#include "pullback/ops/slice.h"

namespace pullback {
namespace {

using namespace detail;

// The lengths are an argument so that the pullback needs nothing of the tensors.
const Op cat_op =
    primitive("_cat", "Tensor[] tensors, Axis dim, int[] lengths, DType dtype")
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

const Op join_composites[] = {
    composite<cat>("cat", "Tensor[] tensors, int dim=0"),
    composite<stack>("stack", "Tensor[] tensors, int dim=0"),
    composite<repeat>("repeat", "Tensor input, int[]... repeats"),
    composite<constant_pad>("constant_pad_nd", "Tensor input, int[] pad, Scalar value=0"),
};

}  // namespace

Tensor cat(TensorList tensors, int64_t axis) {
  check<ValueError>(!tensors.empty(), "cat: expected a non-empty list of tensors");
  // A vector without elements goes with any shape: it is how programs start a tensor that they grow.
  const auto is_placeholder = [](const Tensor& tensor) { return tensor.dim() == 1 && tensor.shape(0) == 0; };
  const Tensor* found = std::ranges::find_if_not(tensors, is_placeholder);
  const Tensor& first = found != tensors.end() ? *found : tensors[0];
  check(first.dim() > 0, "cat: a zero-dimensional tensor cannot be concatenated");
  axis = wrap_axis(axis, first.dim());
  Shape expected = first.shape().copy();
  Tensors pieces;
  Shape lengths;
  DType dtype = first.dtype();
  for (const Tensor& tensor : tensors) {
    expected[axis] = tensor.dim() == first.dim() ? tensor.shape(axis) : 0;
    pieces.push_back(is_placeholder(tensor) ? tensor.view(expected) : tensor);
    check(pieces.back().shape() == expected, "cat: sizes of tensors must match except in dimension {}, got {} and {}",
          axis, first.shape(), tensor.shape());
    lengths.push_back(expected[axis]);
    dtype = promote_types(dtype, tensor.dtype());
  }
  return cat_op(TensorList(pieces), axis, lengths, dtype);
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

Tensor constant_pad(const Tensor& input, ShapeRef widths, Scalar value) {
  check(widths.size() % 2 == 0 && std::ssize(widths) <= 2 * input.dim(),
        "pad: widths {} do not fit a tensor of shape {}", widths, input.shape());
  Tensor padded = widths.empty() ? input.clone() : input;
  for (size_t pair = 0; pair < widths.size() / 2; ++pair) {
    const auto axis = static_cast<int64_t>(input.dim() - 1 - pair);
    const SymInt before = widths[2 * pair], after = widths[2 * pair + 1];
    const SymInt cut = std::max<SymInt>(-before, 0), start = std::max<SymInt>(before, 0);
    const SymInt length = padded.shape(axis) - cut + std::min<SymInt>(after, 0);
    check(length >= 0, "pad: widths {} cut more than there is of shape {}", widths, input.shape());
    const Tensor kept = padded.narrow(axis, cut, length);
    Shape shape = padded.shape().copy();
    shape[axis] += before + after;
    padded = slice_scatter(full({}, value, input.options()).expand(shape), kept, axis, start, start + length);
  }
  return padded;
}

}  // namespace pullback
