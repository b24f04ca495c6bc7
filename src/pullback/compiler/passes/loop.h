// Nodes that run together in one loop nest.
#pragma once

#include <optional>

#include "pullback/compiler/graph/graph.h"

namespace pullback::graph {

/// Which element of a value each point of a loop nest touches. Strides and offset count elements.
struct Access {
  ValueId value;
  Ints strides;
  int64_t offset;

  bool same_elements(const Access& other) const { return offset == other.offset && strides == other.strides; }
};

/// The last axis of a loop runs along a row. The others choose the row.
enum class Role : uint8_t {
  map,         ///< One result for each point, or for each row if no operand changes along it.
  row_fold,    ///< Reduces each row. Later members may use the result.
  column_sum,  ///< Adds up the rows. The result exists only after the loop, as does that of the next.
  total_sum,
};

struct Member {
  NodeId node;
  Role role;
  SmallVector<Access, 2> reads;
  Access write;
  bool stored = true;  ///< Whether anything outside the loop needs the result.
};

/// Wherever two members touch the same memory and one of them writes it, they do so at the same point of the loop. So
/// points may run in any order, and results pass between members in registers.
struct Loop {
  Ints extents;                 ///< Outermost first. None is below 2.
  std::vector<Member> members;  ///< In the order of their nodes.

  bool has(Role role) const { return std::ranges::find(members, role, &Member::role) != members.end(); }
  /// Whether each row must be walked in one piece.
  bool needs_whole_rows() const { return has(Role::row_fold) || has(Role::column_sum); }
  bool makes(ValueId value) const;
};

/// The loop of a single node, if generated code can run it.
std::optional<Loop> loop_of(const Graph& graph, NodeId node);

/// One loop for the members of both, if one uses memory that the other writes, and their axes can be made to agree.
std::optional<Loop> merged(const Graph& graph, Loop first, Loop second);

}  // namespace pullback::graph
