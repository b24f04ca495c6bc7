#include "pullback/ops/shape/split.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/shape/slice.h"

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

constexpr std::string_view kSections = "Tensor input, int sections";
constexpr std::string_view kCuts = "Tensor input, int[] indices";

const Op split_composites[] = {
    composite<split_by_tensor>("tensor_split", "Tensor input, Tensor tensor_indices_or_sections, int dim=0"),
    composite<tensor_split>("tensor_split", "Tensor input, int sections, int dim=0"),
    composite<split_at>("tensor_split", "Tensor input, int[] indices, int dim=0"),
    composite<split_evenly<0>>("vsplit", kSections),
    composite<split_evenly<1>>("hsplit", kSections),
    composite<split_evenly<2>>("dsplit", kSections),
    composite<split_named_axis_at<0>>("vsplit", kCuts),
    composite<split_named_axis_at<1>>("hsplit", kCuts),
    composite<split_named_axis_at<2>>("dsplit", kCuts),
};

}  // namespace

Tensors tensor_split(const Tensor& input, int64_t count, int64_t axis) {
  check(input.dim() > 0 && count > 0, "tensor_split: cannot cut shape {} into {} sections", input.shape(), count);
  Shape cuts;
  for (int64_t i = 1; i < count; ++i)
    cuts.push_back(input.shape(axis) / count * i + std::min<SymInt>(input.shape(axis) % count, i));
  return split_at(input, cuts, axis);
}

Tensors vsplit(const Tensor& input, int64_t count) { return split_evenly<0>(input, count); }

Tensors vsplit(const Tensor& input, ShapeRef cuts) { return split_named_axis_at<0>(input, cuts); }

Tensors hsplit(const Tensor& input, int64_t count) { return split_evenly<1>(input, count); }

Tensors hsplit(const Tensor& input, ShapeRef cuts) { return split_named_axis_at<1>(input, cuts); }

Tensors dsplit(const Tensor& input, int64_t count) { return split_evenly<2>(input, count); }

Tensors dsplit(const Tensor& input, ShapeRef cuts) { return split_named_axis_at<2>(input, cuts); }

}  // namespace pullback
