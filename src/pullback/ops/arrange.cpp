#include "pullback/ops/arrange.h"

#include "pullback/core/op_builder.h"
#include "pullback/ops/composing.h"
#include "pullback/ops/ops.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

Tensors split_at(const Tensor& input, ShapeRef cuts, int64_t axis) {
  check(input.dim() > 0, "tensor_split: the input must have at least one dimension");
  Tensors pieces;
  std::optional<SymInt> start;
  for (const SymInt cut : cuts) pieces.push_back(slice(input, axis, std::exchange(start, cut), cut));
  pieces.push_back(slice(input, axis, start, {}));
  return pieces;
}

Tensors split_by_tensor(const Tensor& input, const Tensor& cuts, int64_t axis) {
  check(cuts.dtype() == DType::int64 && cuts.dim() <= 1,
        "tensor_split: expected an int64 number or vector, got {} of shape {}", cuts.dtype(), cuts.shape());
  if (cuts.dim() == 0) return tensor_split(input, cuts.item<int64_t>(), axis);
  return split_at(input, cuts.to_vector<int64_t>(), axis);
}

/// The axis that `vsplit` (0), `hsplit` (1) or `dsplit` (2) cuts.
int64_t split_axis(const Tensor& input, int64_t axis) {
  const int64_t rank = std::to_array({2, 1, 3})[axis];
  check(input.dim() >= rank, "{}split: needs at least {} dimensions, got shape {}", "vhd"[axis], rank, input.shape());
  return std::min(axis, input.dim() - 1);
}

template <int64_t named>
Tensors split_evenly(const Tensor& input, int64_t count) {
  const int64_t axis = split_axis(input, named);
  check(count > 0 && input.shape(axis) % count == 0, "{}split: size {} is not divisible into {} sections", "vhd"[named],
        input.shape(axis), count);
  return tensor_split(input, count, axis);
}

template <int64_t named>
Tensors split_named_axis_at(const Tensor& input, ShapeRef cuts) {
  return split_at(input, cuts, split_axis(input, named));
}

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

Tensor column_stack(TensorList tensors) {
  Tensors columns;
  for (const Tensor& each : tensors) columns.push_back(each.dim() < 2 ? each.reshape({each.sym_numel(), 1}) : each);
  return stack_at_least<2, 1>(columns);
}

Tensor cartesian_prod(TensorList vectors) {
  for (const Tensor& each : vectors) check(each.dim() == 1, "cartesian_prod: expected vectors, got {}", each.shape());
  return vectors.size() == 1 ? vectors[0] : stack(meshgrid(vectors), -1).flatten(0, -2);
}

Tensor rot90(const Tensor& input, int64_t turns, std::optional<IntList> plane) {
  check(input.dim() >= 2 && (!plane || plane->size() == 2),
        "rot90: expected two dims of a tensor that has at least two, got shape {}", input.shape());
  const Ints axes = plane ? wrap_axes(*plane, input.dim(), "rot90") : Ints{0, 1};
  if (turns % 2 == 0) return turns % 4 == 0 ? input.clone() : flip(input, axes);
  return flip(input, axes[(turns & 3) == 1 ? 1 : 0]).transpose(axes[0], axes[1]);
}

template <int64_t axis>
Tensor flip_named_axis(const Tensor& input) {
  check(input.dim() > axis, "flip: needs at least {} dimensions, got shape {}", axis + 1, input.shape());
  return flip(input, axis);
}

constexpr std::string_view kTensorList = "Tensor[] tensors";
constexpr std::string_view kSections = "Tensor input, int sections";
constexpr std::string_view kCuts = "Tensor input, int[] indices";

const Op arrange_composites[] = {
    composite<split_by_tensor>("tensor_split", "Tensor input, Tensor tensor_indices_or_sections, int dim=0"),
    composite<tensor_split>("tensor_split", "Tensor input, int sections, int dim=0"),
    composite<split_at>("tensor_split", "Tensor input, int[] indices, int dim=0"),
    composite<split_evenly<0>>("vsplit", kSections),
    composite<split_evenly<1>>("hsplit", kSections),
    composite<split_evenly<2>>("dsplit", kSections),
    composite<split_named_axis_at<0>>("vsplit", kCuts),
    composite<split_named_axis_at<1>>("hsplit", kCuts),
    composite<split_named_axis_at<2>>("dsplit", kCuts),
    composite<stack_at_least<2, 0>>("vstack", kTensorList),
    composite<stack_at_least<1, 1>>("hstack", kTensorList),
    composite<stack_at_least<3, 2>>("dstack", kTensorList),
    composite<column_stack>("column_stack", kTensorList),
    composite<at_least>("_atleast", "Tensor input, int rank"),
    composite<broadcast_tensors>("_broadcast_tensors", kTensorList),
    composite<meshgrid>("_meshgrid", "Tensor[] tensors, str indexing"),
    composite<cartesian_prod>("_cartesian_prod", kTensorList),
    composite<roll>("roll", "Tensor input, int[] shifts, int[]? dims=None"),
    composite<rot90>("rot90", "Tensor input, int k=1, int[]? dims=None"),
    composite<flip_named_axis<0>>("flipud", "Tensor input"),
    composite<flip_named_axis<1>>("fliplr", "Tensor input"),
    composite<tile>("tile", "Tensor input, int[]... dims"),
    composite("ravel", "Tensor input", [](const Tensor& input) { return input.contiguous().view(input.sym_numel()); }),
};

}  // namespace

Tensors tensor_split(const Tensor& input, int64_t count, int64_t axis) {
  check(input.dim() > 0 && count > 0, "tensor_split: cannot cut shape {} into {} sections", input.shape(), count);
  Shape cuts;
  for (int64_t i = 1; i < count; ++i)
    cuts.push_back(input.shape(axis) / count * i + std::min<SymInt>(input.shape(axis) % count, i));
  return split_at(input, cuts, axis);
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

Tensor roll(const Tensor& input, ShapeRef shifts, IntList axes) {
  if (axes.empty() && shifts.size() == 1) return roll(input.flatten(), shifts, 0).view(input.shape());
  check(!shifts.empty() && shifts.size() == axes.size(), "roll: got {} shifts for {} dims", shifts.size(), axes.size());
  if (input.sym_numel() == 0) return input.clone();
  Tensor rolled = input;
  for (size_t i = 0; i < axes.size(); ++i) {
    const SymInt size = input.shape(axes[i]), wrapped = (shifts[i] % size + size) % size;
    const Tensors parts = split_with_sizes(rolled, {size - wrapped, wrapped}, axes[i]);
    rolled = cat({parts[1], parts[0]}, axes[i]);
  }
  return rolled;
}

Tensor tile(const Tensor& input, ShapeRef counts) {
  Shape padded(std::max<int64_t>(input.dim() - std::ssize(counts), 0), 1);
  padded.append(counts.begin(), counts.end());
  return repeat(input, padded);
}

}  // namespace pullback
