#include "pullback/compiler/passes/loop.h"

#include <numeric>
#include <utility>

#include "pullback/kernels/reduce/reduce.h"
#include "pullback/ops/index/index_op.h"
#include "pullback/sym/shape_math.h"

namespace pullback::graph {
namespace {

template <class Visit>
void for_each_access(Loop& loop, const Visit& visit) {
  for (Member& member : loop.members) {
    for (Access& read : member.reads) visit(read);
    visit(member.write);
  }
}

/// Keeps only the given axes, in that order.
void choose_axes(Loop& loop, const Ints& axes) {
  const auto choose = [&](Ints& list) {
    Ints chosen;
    for (const int64_t axis : axes) chosen.push_back(list[axis]);
    list = std::move(chosen);
  };
  choose(loop.extents);
  for_each_access(loop, [&](Access& access) { choose(access.strides); });
}

/// The first `count` axes, from the largest stride to the smallest.
Ints outermost_first(const Ints& strides, size_t count) {
  Ints axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, std::greater(), [&](int64_t axis) { return strides[axis]; });
  return axes;
}

/// Drops the axes of size 1, and merges neighbouring axes that every access walks with a single stride.
void coalesce(Loop& loop) {
  Ints kept;
  for (int64_t axis = 0; axis < std::ssize(loop.extents); ++axis) {
    if (loop.extents[axis] == 1) continue;
    bool continues = !kept.empty();
    for_each_access(loop, [&](const Access& access) {
      continues = continues && access.strides[kept.back()] == access.strides[axis] * loop.extents[axis];
    });
    if (continues) {
      loop.extents[axis] *= loop.extents[kept.back()];
      kept.pop_back();
    }
    kept.push_back(axis);
  }
  choose_axes(loop, kept);
}

Access broadcast_access(const View& view, size_t rank) {
  const Geometry& geometry = view.geometry;
  Ints strides(rank, 0);
  for (size_t axis = 0; axis < geometry.shape.size(); ++axis) {
    if (geometry.shape[axis] != 1) strides[rank - geometry.shape.size() + axis] = geometry.strides[axis].value();
  }
  return {view.value, std::move(strides), geometry.offset.value()};
}

/// The access to a reduction's result, which is contiguous and has stride 0 along the reduced axes.
Access folded_access(const Node& node) {
  Shape kept = node.inputs[0].geometry.shape;
  for (const SymInt axis : node.arguments[1].sizes) kept[axis.value()] = 1;
  return broadcast_access({node.results[0].value, {kept, contiguous_strides(kept), 0}}, kept.size());
}

/// Classifies a reduction by the `strides` of its result, in which 0 marks a reduced axis. Returns nothing if generated
/// code cannot run it.
std::optional<Role> role_of_fold(const Node& node, const Ints& strides, DType dtype) {
  const auto reduction = static_cast<kernels::Reduction>(node.form.variant);
  const bool adds = reduction == kernels::Reduction::sum || reduction == kernels::Reduction::sum_of_squares;
  if (strides.empty() || reduction == kernels::Reduction::product || !(adds || is_floating(dtype))) return std::nullopt;
  const auto reduced = static_cast<size_t>(std::ranges::count(strides, 0));
  if (reduced == 1 && strides.size() > 1 && strides.back() == 0) return Role::row_fold;
  if (!adds || reduced == 0) return std::nullopt;
  if (reduced == strides.size()) return Role::total_sum;
  return reduced + 1 == strides.size() && strides.back() == 1 ? std::optional(Role::column_sum) : std::nullopt;
}

/// Whether the access walks memory in another order than the loop does. The eager kernels copy such operands in tiles,
/// which is faster than a generated loop would be.
bool transposes(const Access& access) {
  return !access.strides.empty() && std::ranges::any_of(access.strides, [&](int64_t stride) {
    return stride != 0 && stride < access.strides.back() && access.strides.back() > 1;
  });
}

bool is_fusable(const Graph& graph, const Node& node) {
  const KernelForm::Kind kind = node.form.kind;
  if (node.can_fail() || (kind != KernelForm::formula && kind != KernelForm::convert && kind != KernelForm::reduce)) {
    return false;
  }
  if (node.form.divides && !is_floating(node.operand_dtype)) return false;
  if (kind == KernelForm::reduce && graph.values[node.results[0].value].dtype == DType::boolean &&
      graph.values[node.inputs.back().value].dtype != DType::boolean) {
    return false;
  }
  // Generated code holds every integer in a signed register.
  const auto is_uint64 = [&](const View& each) {
    return each.value != kNone && graph.values[each.value].dtype == DType::uint64;
  };
  if (std::ranges::any_of(node.inputs, is_uint64) || is_uint64(node.results[0])) return false;
  // LLVM leaves it undefined which integer a float out of range becomes.
  const DType source = kind == KernelForm::formula ? node.operand_dtype : graph.values[node.inputs.back().value].dtype;
  return !is_floating(source) || kind_of(graph.values[node.results[0].value].dtype) != DTypeKind::integer;
}

std::optional<Loop> loop_of_gather(const Node& node, NodeId id) {
  const View &table = node.inputs[0], &index = node.inputs[1], &result = node.results[0];
  const Shape& shape = result.geometry.shape;
  const auto axis = node.arguments[2].plain.as<int64_t>();
  const size_t index_rank = index.geometry.shape.size();
  if (element_count(shape) == 0 || !is_contiguous(shape, result.geometry.strides)) return std::nullopt;

  Access rows = broadcast_access(table, table.geometry.shape.size()), places = broadcast_access(index, index_rank);
  Ints table_strides, index_strides;
  for (size_t i = 0; i < shape.size(); ++i) {
    const bool is_before = std::cmp_less(i, axis), is_indexed = !is_before && i - axis < index_rank;
    table_strides.push_back(is_indexed ? 0 : rows.strides[is_before ? i : i + 1 - index_rank]);
    index_strides.push_back(is_indexed ? places.strides[i - axis] : 0);
  }
  const Pick pick = {axis, table.geometry.shape[axis].value(), rows.strides[axis], node.arguments[3].plain.as<bool>()};
  rows.strides = std::move(table_strides);
  places.strides = std::move(index_strides);
  const IntList extents = ShapeRef(shape).numbers();
  Loop loop{{extents.begin(), extents.end()},
            {{id, Role::map, {rows, places}, broadcast_access(result, shape.size()), true, pick}}};
  coalesce(loop);
  return loop.members[0].reads[0].strides.back() == 1 ? std::optional(loop) : std::nullopt;
}

/// A loop, with the one of its accesses through which it shares memory with another loop. The reference to the access
/// stays valid while the loop's axes are reordered and split.
struct SharedAccess {
  Loop& loop;
  const Access& access;

  /// Whether the access stays on one element along each row, as the result of a row's reduction does.
  bool is_per_row() const { return !access.strides.empty() && access.strides.back() == 0; }
  /// How many of the leading axes move the access.
  int64_t moving_axes() const { return std::ssize(access.strides) - (is_per_row() ? 1 : 0); }
};

/// Orders the loop's axes so that the access walks its memory from the largest stride to the smallest. It fails if the
/// access is broadcast along an outer axis, or if the last axis would not stay the last.
bool order_axes_by(const SharedAccess& shared) {
  Ints axes = outermost_first(shared.access.strides, shared.moving_axes());
  if (std::ranges::any_of(axes, [&](int64_t axis) { return shared.access.strides[axis] == 0; })) return false;
  if (shared.is_per_row()) axes.push_back(shared.moving_axes());
  if (!axes.empty() && axes.back() + 1 != std::ssize(axes)) return false;
  choose_axes(shared.loop, axes);
  return true;
}

/// Splits an axis in two, the second of which has `inner` elements. Returns false if that is not possible.
bool split_axis(Loop& loop, int64_t axis, int64_t inner) {
  if (loop.extents[axis] % inner != 0 || (axis + 1 == std::ssize(loop.extents) && loop.needs_whole_rows()))
    return false;
  loop.extents.insert(loop.extents.begin() + axis, loop.extents[axis] / inner);
  loop.extents[axis + 1] = inner;
  for_each_access(loop, [&](Access& access) {
    access.strides.insert(access.strides.begin() + axis, access.strides[axis] * inner);
  });
  return true;
}

/// Splits axes until the two accesses move along the same extents with the same strides. Each loop has joined its axes
/// as far as its own accesses allow, so one may see [6, 4] where the other sees [24]. The walk goes from the innermost
/// axis outwards. Of two unequal axes the longer is split, and its outer part is then matched with the other loop's
/// next.
bool match_moving_axes(const SharedAccess& a, const SharedAccess& b) {
  int64_t axis_a = a.moving_axes() - 1, axis_b = b.moving_axes() - 1;
  while (axis_a >= 0 && axis_b >= 0) {
    if (a.access.strides[axis_a] != b.access.strides[axis_b]) return false;
    const int64_t extent_a = a.loop.extents[axis_a], extent_b = b.loop.extents[axis_b];
    if (extent_a > extent_b) {
      if (!split_axis(a.loop, axis_a, extent_b)) return false;
      --axis_b;
    } else if (extent_b > extent_a) {
      if (!split_axis(b.loop, axis_b, extent_a)) return false;
      --axis_a;
    } else {
      --axis_a;
      --axis_b;
    }
  }
  return axis_a < 0 && axis_b < 0;
}

/// Gives a loop of maps a new last axis along which nothing changes, so that each of its points becomes a row.
bool add_row_axis(Loop& loop, int64_t length) {
  if (std::ranges::any_of(loop.members, [](const Member& member) { return member.role != Role::map; })) return false;
  loop.extents.push_back(length);
  for_each_access(loop, [](Access& access) { access.strides.push_back(0); });
  return true;
}

/// Makes the loops agree on their last axis where the shared memory has one element for each row. That is worth a
/// shared loop only around a reduction of rows, as when a norm takes the root of each row's sum and divides the row by
/// it.
bool match_rows(const SharedAccess& a, const SharedAccess& b) {
  if (!a.is_per_row() && !b.is_per_row()) return true;
  if (!a.loop.has(Role::row_fold) && !b.loop.has(Role::row_fold)) return false;
  if (!a.is_per_row()) return add_row_axis(a.loop, b.loop.extents.back());
  if (!b.is_per_row()) return add_row_axis(b.loop, a.loop.extents.back());
  return a.loop.extents == b.loop.extents;
}

/// Brings both loops to the same axes, such that the two accesses touch the same element at each point. If it fails, it
/// may have changed the loops.
bool align(const SharedAccess& a, const SharedAccess& b) {
  return a.access.offset == b.access.offset && order_axes_by(a) && order_axes_by(b) && match_moving_axes(a, b) &&
         match_rows(a, b);
}

/// A member's write, and an access of the other loop to the same memory.
struct Contact {
  const Member* writer;
  const Access* other;
  bool is_gathered = false;  ///< The access is the table or the index of a gather, which must be complete in memory.
};

std::vector<Contact> contacts(const Graph& graph, const Loop& writing, const Loop& other) {
  std::vector<Contact> found;
  for (const Member& writer : writing.members) {
    const Value& written = graph.values[writer.write.value];
    const auto shares = [&](const Access& access) { return graph.values[access.value].memory == written.memory; };
    for (const Member& member : other.members) {
      for (const Access& read : member.reads) {
        if (shares(read)) found.push_back({&writer, &read, member.pick.has_value()});
      }
      // The pieces of one value never overlap.
      if (shares(member.write) && member.write.value != writer.write.value) found.push_back({&writer, &member.write});
    }
  }
  return found;
}

}  // namespace

bool Loop::makes(ValueId value) const {
  return std::ranges::any_of(members, [&](const Member& member) { return member.write.value == value; });
}

bool is_row_gather(const Graph& graph, const Node& node) {
  constexpr int64_t kShortestRow = 8;
  if (node.op->kernel != detail::index_op.kernel || node.inputs.size() != 2 || node.inputs[0].is_complex) return false;
  const ShapeRef row = ShapeRef(node.inputs[0].geometry.shape).from(node.arguments[2].plain.as<int64_t>() + 1);
  return is_floating(graph.values[node.inputs[0].value].dtype) && element_count(row) >= kShortestRow &&
         graph.values[node.inputs[1].value].dtype == DType::int64;
}

std::optional<Loop> loop_of(const Graph& graph, NodeId id) {
  const Node& node = graph.nodes[id];
  if (is_row_gather(graph, node) && !node.can_fail()) return loop_of_gather(node, id);
  if (!is_fusable(graph, node)) return std::nullopt;
  const bool folds = node.form.kind == KernelForm::reduce;
  const IntList shape = ShapeRef((folds ? node.inputs[0] : node.results[0]).geometry.shape).numbers();
  if (shape.contains(0)) return std::nullopt;

  Loop loop{{shape.begin(), shape.end()}, {}};
  Member& member = loop.members.emplace_back(
      Member{id, Role::map, {}, folds ? folded_access(node) : broadcast_access(node.results[0], shape.size())});
  for (size_t i = node.op->first_is_prototype ? 1 : 0; i < node.inputs.size(); ++i) {
    member.reads.push_back(broadcast_access(node.inputs[i], shape.size()));
  }
  choose_axes(loop, outermost_first((folds ? member.reads[0] : member.write).strides, shape.size()));
  coalesce(loop);

  const Value& made = graph.values[member.write.value];
  for (const Access& read : member.reads) {
    if (transposes(read) || (graph.values[read.value].memory == made.memory && !read.same_elements(member.write))) {
      return std::nullopt;
    }
  }
  if (!folds) return loop.extents.empty() || member.write.strides.back() == 1 ? std::optional(loop) : std::nullopt;
  const std::optional<Role> role = role_of_fold(node, member.write.strides, made.dtype);
  if (!role) return std::nullopt;
  member.role = *role;
  return loop;
}

std::optional<Loop> merged(const Graph& graph, Loop first, Loop second) {
  const std::vector<Contact> onward = contacts(graph, first, second), back = contacts(graph, second, first);
  if (onward.empty() && back.empty()) return std::nullopt;
  const bool aligned = !onward.empty() ? align({first, onward[0].writer->write}, {second, *onward[0].other})
                                       : align({first, *back[0].other}, {second, back[0].writer->write});
  const auto is_safe = [&](const Contact& contact) {
    const Member& writer = *contact.writer;
    const bool at_once =
        (writer.role == Role::map || writer.role == Role::row_fold) && !graph.values[writer.write.value].in_pieces;
    return at_once && !contact.is_gathered && writer.write.same_elements(*contact.other);
  };
  if (!aligned || !std::ranges::all_of(onward, is_safe) || !std::ranges::all_of(back, is_safe)) return std::nullopt;

  std::ranges::move(second.members, std::back_inserter(first.members));
  std::ranges::sort(first.members, {}, &Member::node);
  // A row is read again after it has been reduced, so no member may have overwritten it.
  const auto overwrites = [&](const Member& member) { return graph.values[member.write.value].previous != kNone; };
  if (first.has(Role::row_fold) && std::ranges::any_of(first.members, overwrites)) return std::nullopt;
  return first;
}

}  // namespace pullback::graph
