#include "pullback/distributed/dtensor/view_copies.h"

#include <map>
#include <mutex>

#include "pullback/distributed/dtensor/dtensor.h"
#include "pullback/distributed/dtensor/dtensor_state.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/as_strided.h"
#include "pullback/sym/shape_math.h"

namespace pullback::distributed::detail {
namespace {

/// The views that are alive, by the memory of their sources. Never destroyed, as a view may be static.
struct LiveViews {
  static LiveViews& instance() {
    static LiveViews& views = *new LiveViews;
    return views;
  }

  std::mutex mutex;
  std::multimap<const pullback::detail::Storage*, GatheredView*> by_memory;
  std::atomic<size_t> count = 0;
};

Tensor whole_of(const Tensor& dtensor) {
  const Mesh& mesh = mesh_of(dtensor);
  return part_of(dtensor, mesh, Placements(mesh.dims()));
}

SymInt offset_within(const Tensor& source, const Geometry& view) {
  const Geometry& own = source.geometry();
  const SymInt offset = view.offset - own.offset, span = memory_span(view.shape, view.strides);
  check<NotImplementedError>(span == 0 || (offset >= 0 && offset + span <= memory_span(own.shape, own.strides)),
                             "a view of a DTensor must lie within it");
  return span == 0 ? 0 : offset;
}

/// `whole` is a plain tensor with the shape of `source`.
Tensor view_in(const Tensor& whole, const Tensor& source, const Geometry& view) {
  return pullback::detail::read_view_op(
      whole, source.geometry().strides, view.shape, view.strides, offset_within(source, view));
}

}  // namespace

Tensor gather_view(const Tensor& source, const Geometry& view) {
  const BelowAutograd below;
  return view_in(whole_of(source), source, view);
}

GatheredView::GatheredView(const Tensor& source)
    : source_(source.impl()->alias()), writes_(source.impl()->storage->writes()) {
  LiveViews& live = LiveViews::instance();
  const std::scoped_lock lock(live.mutex);
  live.by_memory.emplace(&source_.impl()->storage->root(), this);
  ++live.count;
}

GatheredView::~GatheredView() {
  LiveViews& live = LiveViews::instance();
  const std::scoped_lock lock(live.mutex);
  auto entry = live.by_memory.lower_bound(&source_.impl()->storage->root());
  while (entry->second != this) ++entry;
  live.by_memory.erase(entry);
  --live.count;
}

void GatheredView::note_write(const Tensor& target) {
  LiveViews& live = LiveViews::instance();
  if (live.count == 0) return;
  const std::scoped_lock lock(live.mutex);
  for (auto [entry, end] = live.by_memory.equal_range(&target.impl()->storage->root()); entry != end; ++entry)
    entry->second->is_stale_ = true;
}

void GatheredView::refresh(const Tensor& view, Tensor& local) {
  const uint32_t writes = source_.impl()->storage->writes();
  if (is_stale_) {
    local = part_of(gather_view(source_, view.geometry()), mesh_of(view), placements_of(view));
  } else if (writes != writes_) {
    check_unchanged(view, local);
  }
  is_stale_ = false;
  writes_ = writes;
}

void GatheredView::check_unchanged(const Tensor& view, const Tensor& local) const {
  const BelowAutograd below;
  const Mesh& mesh = mesh_of(view);
  // Places `part` in a global tensor of zeros, and returns this rank's part of the view of that.
  const auto seen_in_view = [&](const Tensor& part) {
    const Tensor whole = zeros(source_.shape(), part.options());
    part_of(whole, mesh, placements_of(source_)).copy_(part);
    return part_of(view_in(whole, source_, view.geometry()), mesh, placements_of(view));
  };
  bool has_changed = has_partial(placements_of(source_));
  if (!has_changed) {
    const Tensor part = part_of(source_), is_own = seen_in_view(ones(part.shape(), {DType::boolean}));
    has_changed = any(logical_and(is_own, logical_not(isclose(seen_in_view(part), local, 0, 0, true)))).item<bool>();
  }
  check(!has_changed,
        "this view holds elements from other ranks, and cannot follow a write to one rank's local part of its DTensor. "
        "Take the view again after the write, or write to the DTensor itself");
}

void GatheredView::write_back(const Tensor& view) const {
  const BelowAutograd below;
  const Geometry& geometry = view.geometry();
  const Tensor whole = pullback::detail::write_view_op(
      whole_of(source_), source_.geometry().strides, geometry.shape, geometry.strides, offset_within(source_, geometry),
      whole_of(view));
  part_of(source_).copy_(part_of(whole, mesh_of(source_), placements_of(source_)));
  state_of(source_)->write_back(source_);
}

ReshapedPart::ReshapedPart(Tensor source, Tensor copy, Ref<ReshapedPart> outer)
    : source_(std::move(source)), copy_(std::move(copy)), outer_(std::move(outer)), writes_(writes_to_origin()) {}

uint32_t ReshapedPart::writes_to_origin() const {
  return outer_ ? outer_->writes_to_origin() : source_.impl()->storage->writes();
}

void ReshapedPart::refresh() {
  if (std::exchange(writes_, writes_to_origin()) == writes_to_origin()) return;
  if (outer_) outer_->refresh();
  const BelowAutograd below;
  copy_.copy_(source_.reshape(copy_.shape()));
}

void ReshapedPart::write_back() const {
  const BelowAutograd below;
  source_.copy_(copy_.reshape(source_.shape()));
  if (outer_) outer_->write_back();
}

}  // namespace pullback::distributed::detail
