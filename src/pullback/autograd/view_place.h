// Where a view lies in its base. With that, autograd follows a write to either into the other's history and tangent.
#pragma once

#include "pullback/core/op/op.h"

namespace pullback::autograd::detail {

/// Finds a view in its base, or in any tensor shaped like the base, with `read_view_op` and `write_view_op`. If only
/// one of the two is complex, those ops work on its real and imaginary parts.
class ViewPlace {
 public:
  /// Throws if the view leaves its base, or the base overlaps itself.
  ViewPlace(Tensor view, Tensor base);

  /// A copy of the view's part of `whole`.
  Tensor read(const Tensor& whole) const;
  /// A copy of `whole` with `part` in the view's place.
  Tensor write(const Tensor& whole, const Tensor& part) const;

  // These two compute nothing, because the view and the base share their memory.
  /// Gives the view the history of a `read` of the base.
  void record_read() const;
  /// Gives the base the history of a `write` of the view to the base's former value.
  void record_write() const;

 private:
  bool is_split(const Tensor& tensor) const { return tensor.is_complex() && view_.is_complex() != base_.is_complex(); }
  Tensor with_recorded_split(const Tensor& tensor) const;
  void record(const Op& op, Args args, const Tensor& result) const;

  Tensor view_;
  Tensor base_;
  Geometry place_;  ///< Its offset counts from the base's first element.
  Shape base_strides_;
};

}  // namespace pullback::autograd::detail
