#include "pullback/autograd/view_place.h"

#include "pullback/autograd/history.h"
#include "pullback/autograd/op_node.h"
#include "pullback/ops/shape/as_strided.h"
#include "pullback/ops/shape/view_as_real.h"
#include "pullback/sym/shape_math.h"

namespace pullback::autograd::detail {
namespace {

using pullback::detail::as_complex, pullback::detail::geometry_of_parts;
using pullback::detail::read_view_op, pullback::detail::write_view_op;

/// Records `op` as the maker of `result` without running it. Gradients of `result` are of the same kind as `like`.
void record_unrun(const Op& op, Args args, const Tensor& result, const Tensor& like) {
  auto node = make_ref<OpNode>(Call{op, args});
  node->outputs.emplace_back(result).is_subclass = ValueMeta(like).is_subclass;
  set_history(result, {std::move(node), 0});
}

/// Stands for `view_as_real(tensor)` in the graph. Nothing reads its elements.
Tensor stand_in_for_parts(const Tensor& tensor) {
  return Tensor(make_ref<pullback::detail::TensorImpl>(
      tensor.impl()->storage, geometry_of_parts(tensor.geometry()), real_dtype(tensor.dtype()), tensor.device()));
}

}  // namespace

ViewPlace::ViewPlace(Tensor view, Tensor base) : view_(std::move(view)), base_(std::move(base)) {
  place_ = is_split(view_) ? geometry_of_parts(view_.geometry()) : view_.geometry();
  Geometry whole = is_split(base_) ? geometry_of_parts(base_.geometry()) : base_.geometry();
  place_.offset = place_.offset - whole.offset;
  const auto end = [&] { return place_.offset + memory_span(place_.shape, place_.strides); };
  check(!may_overlap(whole.shape, whole.strides) &&
            (view_.sym_numel() == 0 || (place_.offset >= 0 && end() <= memory_span(whole.shape, whole.strides))),
        "autograd cannot follow an in-place write through a view that leaves its base, or whose base overlaps itself; "
        "clone() the base first");
  base_strides_ = std::move(whole.strides);
}

Tensor ViewPlace::read(const Tensor& whole) const {
  const Tensor part = read_view_op(
      is_split(base_) ? view_as_real(whole) : whole, base_strides_, place_.shape, place_.strides, place_.offset);
  return is_split(view_) ? as_complex(part) : part;
}

Tensor ViewPlace::write(const Tensor& whole, const Tensor& part) const {
  const Tensor written = write_view_op(
      is_split(base_) ? view_as_real(whole) : whole, base_strides_, place_.shape, place_.strides, place_.offset,
      is_split(view_) ? view_as_real(part) : part);
  return is_split(base_) ? as_complex(written) : written;
}

void ViewPlace::record_read() const {
  record(read_view_op, {with_recorded_split(base_), base_strides_, place_.shape, place_.strides, place_.offset}, view_);
}

void ViewPlace::record_write() const {
  record(write_view_op,
         {with_recorded_split(base_), base_strides_, place_.shape, place_.strides, place_.offset,
          with_recorded_split(view_)},
         base_);
}

Tensor ViewPlace::with_recorded_split(const Tensor& tensor) const {
  if (!is_split(tensor)) return tensor;
  Tensor parts = stand_in_for_parts(tensor);
  if (tensor.requires_grad()) record_unrun(pullback::detail::view_as_real_op, {tensor}, parts, tensor);
  return parts;
}

void ViewPlace::record(const Op& op, Args args, const Tensor& result) const {
  if (!is_split(result)) return record_unrun(op, args, result, result);
  const Tensor parts = stand_in_for_parts(result);
  record_unrun(op, args, parts, result);
  record_unrun(pullback::detail::view_as_complex_op, {parts}, result, result);
}

}  // namespace pullback::autograd::detail
