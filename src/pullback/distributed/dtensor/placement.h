// How a tensor's elements are distributed over the ranks of a mesh.
#pragma once

#include "pullback/distributed/collectives/collectives.h"
#include "pullback/distributed/dtensor/mesh.h"

namespace pullback::distributed {

/// How a tensor is distributed along one dim of a mesh.
struct Placement {
  enum Kind : uint8_t { replicate, shard, partial };

  Kind kind = replicate;
  ReduceOp op = ReduceOp::sum;
  int axis = 0;

  bool shards(int64_t other) const { return kind == shard && axis == other; }
  friend bool operator==(const Placement&, const Placement&) = default;
};

/// Every rank has the whole value.
constexpr Placement Replicate() { return {}; }
/// The axis is split as `chunk` does, so the last ranks may get less or nothing. Earlier dims of a mesh split first.
constexpr Placement Shard(int axis) { return {.kind = Placement::shard, .axis = axis}; }
/// Every rank has a term, and the value is their reduction.
constexpr Placement Partial(ReduceOp op = ReduceOp::sum) { return {Placement::partial, op}; }

/// One for each dim of a mesh.
using Placements = SmallVector<Placement, 3>;
using PlacementList = ListRef<Placement>;

std::string to_string(const Placement& placement);

namespace detail {

/// Some positions of an axis.
struct Range {
  int64_t first;
  int64_t length;
};

/// The range of an axis that this rank holds after the first `dims` dims of the mesh have split it. The placements must
/// come from `checked_placements`.
Range local_range(const Mesh& mesh, PlacementList placements, int64_t axis, int64_t size, int dims = INT32_MAX);
Shape local_shape(const Mesh& mesh, PlacementList placements, ShapeRef shape);

inline bool has_partial(PlacementList placements) {
  return std::ranges::find(placements, Placement::partial, &Placement::kind) != placements.end();
}
/// With `Replicate()` for each that is partial.
Placements without_partials(Placements placements);

/// Resolves negative axes, and throws for placements that do not fit the mesh or a tensor with `rank` axes. An empty
/// list means replicated.
Placements checked_placements(PlacementList placements, const Mesh& mesh, int64_t rank,
                              std::string_view role = "placements");

/// The `index`th of `count` shards of a range.
Range shard_of(Range whole, int count, int index);

/// Redistributes `local`, which is this rank's part of a tensor of the global `shape`, from one set of placements to
/// another. The result may be `local` itself or a view of it.
Tensor move_local(Tensor local, ShapeRef shape, const Mesh& mesh, Placements from, PlacementList to);

}  // namespace detail
}  // namespace pullback::distributed
