// The views of a DTensor that cannot share its memory. Each is a copy that follows its source and writes back to it.
#pragma once

#include "pullback/distributed/dtensor/placement.h"

namespace pullback::distributed::detail {

/// Behind a view that needs other ranks' elements. It is gathered again after an op has written to the source as a
/// DTensor, which all ranks do together. A write to one rank's local part cannot start a collective, so the view raises
/// if that has changed its elements.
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
  uint32_t writes_;  ///< The count of the source's memory when the copy was last known to be right.
  bool is_stale_ = false;
};

/// Behind a reshape that this rank's part has the wrong strides for, and behind the views of that. Other ranks' parts
/// may need no copy, so this never communicates.
class ReshapedPart final : public RefCounted {
 public:
  /// `outer` is behind `source`, if anything is.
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
