// Some views of a DTensor cannot share its memory. Such a view holds a copy, which is refreshed when the source changes
// and written back when the view changes.
#pragma once

#include "pullback/distributed/dtensor/placement.h"

namespace pullback::distributed::detail {

/// The state of a view that needs other ranks' elements. After an op has written to the source DTensor, which all ranks
/// do together, the view is gathered again. A write to one rank's local part cannot start a collective, so the view
/// throws if such a write has changed its elements.
class GatheredView final : public RefCounted {
 public:
  explicit GatheredView(const Tensor& source);
  ~GatheredView() override;

  /// Tells the views over this DTensor's memory that all ranks are writing to it.
  static void note_write(const Tensor& target);

  const Tensor& source() const { return source_; }

  /// Brings `local`, which is this rank's part of `view`, up to date.
  void refresh(const Tensor& view, Tensor& local);
  void write_back(const Tensor& view) const;

 private:
  void check_unchanged(const Tensor& view, const Tensor& local) const;

  Tensor source_;
  uint32_t writes_;  ///< The source's `writes()` when the copy was last known to be right.
  bool is_stale_ = false;
};

/// The state of a reshape that had to copy this rank's part because of its strides, which the views of that reshape
/// share. Other ranks may not have needed a copy, so this never communicates.
class ReshapedPart final : public RefCounted {
 public:
  /// If `source` is itself part of such a copy, `outer` is its state. Otherwise it is null.
  ReshapedPart(Tensor source, Tensor copy, Ref<ReshapedPart> outer);

  void refresh();
  void write_back() const;

 private:
  uint32_t writes_to_origin() const;

  Tensor source_;
  Tensor copy_;
  Ref<ReshapedPart> outer_;
  uint32_t writes_;
};

/// The elements of `source` that have the geometry of `view`, gathered on every rank.
Tensor gather_view(const Tensor& source, const Geometry& view);

}  // namespace pullback::distributed::detail
