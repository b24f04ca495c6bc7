#include "pullback/distributed/dtensor/placement.h"

#include "pullback/ops/creation/copy.h"
#include "pullback/ops/creation/full.h"

namespace pullback::distributed {
namespace {

/// Changes the placement on one dim of the mesh. No later dim may be sharding an axis that the change involves.
class Move {
 public:
  Move(ShapeRef shape, const Mesh& mesh, PlacementList placements, int dim)
      : shape_(shape), mesh_(mesh), placements_(placements), dim_(dim), group_(mesh.group(dim)) {}

  Tensor apply(const Tensor& local, Placement from, Placement to) const {
    if (from == to) return local;
    if (from.kind == Placement::replicate) {
      if (to.kind == Placement::shard) return piece(local, to.axis, group_.rank());
      if (group_.rank() == 0 || (to.op != ReduceOp::sum && to.op != ReduceOp::product)) return local;
      return full_like(local, to.op == ReduceOp::sum ? 0 : 1);
    }
    if (to.kind == Placement::partial) return apply(apply(local, from, Replicate()), Replicate(), to);
    if (from.kind == Placement::partial && to.kind == Placement::replicate) {
      Tensor total = clone(local, MemoryFormat::contiguous);
      all_reduce(total, from.op, group_);
      return total;
    }
    Shape shape = local.shape().copy();
    if (from.kind == Placement::shard) shape[from.axis] = length_here(from.axis);
    if (to.kind == Placement::shard)
      shape[to.axis] = detail::shard_of({0, length_here(to.axis)}, group_.size(), group_.rank()).length;
    Tensor result = empty(shape, local.options());
    Collective::Kind kind = to.kind == Placement::shard ? Collective::all_to_all : Collective::all_gather;
    if (from.kind == Placement::partial) kind = Collective::reduce_scatter;
    run({.kind = kind, .group = group_, .outputs = pieces(result, from), .inputs = pieces(local, to), .op = from.op});
    return result;
  }

 private:
  int64_t length_here(int64_t axis) const {
    return detail::local_range(mesh_, placements_, axis, shape_[axis].value(), dim_).length;
  }

  Tensor piece(const Tensor& tensor, int64_t axis, int member) const {
    const detail::Range range = detail::shard_of({0, tensor.size(axis)}, group_.size(), member);
    return tensor.narrow(axis, range.first, range.length);
  }

  /// Splits the tensor into each member's shard if `placement` shards it. Otherwise returns the tensor alone.
  Tensors pieces(const Tensor& tensor, Placement placement) const {
    if (placement.kind != Placement::shard) return {tensor};
    Tensors all;
    for (int member = 0; member < group_.size(); ++member) all.push_back(piece(tensor, placement.axis, member));
    return all;
  }

  ShapeRef shape_;
  const Mesh& mesh_;
  PlacementList placements_;
  int dim_;
  Group group_;
};

}  // namespace

std::string to_string(const Placement& placement) {
  constexpr std::array kReductions = {"sum", "avg", "product", "min", "max", "band", "bor", "bxor"};
  if (placement.kind == Placement::shard) return fmt::format("Shard({})", placement.axis);
  return placement.kind == Placement::replicate
             ? "Replicate()"
             : fmt::format("Partial({})", kReductions[static_cast<size_t>(placement.op)]);
}

Placements detail::checked_placements(PlacementList placements, const Mesh& mesh, int64_t rank, std::string_view role) {
  check<ValueError>(mesh.is_member(), "this rank is not part of the mesh {}", mesh);
  if (placements.empty()) return Placements(mesh.dims());
  check<ValueError>(
      std::ssize(placements) == mesh.dims(), "{} must have one entry for each of the mesh's {} dims, but has {}", role,
      mesh.dims(), placements.size());
  Placements checked(placements.begin(), placements.end());
  for (Placement& each : checked) {
    if (each.kind != Placement::shard) continue;
    check<IndexError>(
        each.axis >= -rank && each.axis < rank, "{} has {}, but the tensor has {} dims", role, each, rank);
    each.axis += each.axis < 0 ? static_cast<int>(rank) : 0;
  }
  return checked;
}

Placements detail::without_partials(Placements placements) {
  for (Placement& each : placements) each = each.kind == Placement::partial ? Replicate() : each;
  return placements;
}

detail::Range detail::shard_of(Range whole, int count, int index) {
  const int64_t most = (whole.length + count - 1) / count, skipped = std::min(whole.length, most * index);
  return {whole.first + skipped, std::min(most, whole.length - skipped)};
}

detail::Range detail::local_range(const Mesh& mesh, PlacementList placements, int64_t axis, int64_t size, int dims) {
  Range range{0, size};
  for (int dim = 0; dim < std::min(dims, mesh.dims()); ++dim) {
    if (placements[dim].shards(axis)) range = detail::shard_of(range, mesh.size(dim), mesh.coordinate(dim));
  }
  return range;
}

Shape detail::local_shape(const Mesh& mesh, PlacementList placements, ShapeRef shape) {
  Shape local = shape.copy();
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
    local[axis] = local_range(mesh, placements, axis, shape[axis].value()).length;
  return local;
}

Tensor detail::move_local(Tensor local, ShapeRef shape, const Mesh& mesh, Placements from, PlacementList to) {
  const auto move = [&](int dim, Placement target) {
    local = Move(shape, mesh, from, dim).apply(local, from[dim], target);
    from[dim] = target;
  };
  // If a later dim splits the shards of an earlier dim that is about to change, the later dim is gathered first.
  for (int dim = mesh.dims() - 1; dim > 0; --dim) {
    for (int earlier = 0; earlier < dim && from[dim].kind == Placement::shard; ++earlier) {
      if (from[earlier].shards(from[dim].axis) != to[earlier].shards(from[dim].axis)) move(dim, Replicate());
    }
  }
  for (int dim = 0; dim < mesh.dims(); ++dim) move(dim, to[dim]);
  return local;
}

}  // namespace pullback::distributed
