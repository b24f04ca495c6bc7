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

/// What a node does in a loop. The loop's last axis runs along a row, and the other axes select the row.
enum class Role : uint8_t {
  map,         ///< One result for each point, or for each row if no operand changes along it.
  row_fold,    ///< Reduces each row. Later members may use the result.
  column_sum,  ///< Adds up the rows. Like that of `total_sum`, its result exists only after the loop.
  total_sum,
};

/// How a member takes each row from a table, at the place that an index gives.
struct Pick {
  int64_t axis;
  int64_t size;
  int64_t stride;
  bool from_end;  ///< Whether a negative index counts from the end.
};

struct Member {
  NodeId node;
  Role role;
  SmallVector<Access, 2> reads;
  Access write;
  bool stored = true;  ///< Whether anything outside the loop needs the result.
  /// Set for a gather. It reads the table at index 0, and then the index, which does not change along a row.
  std::optional<Pick> pick = {};
};

/// Wherever two members touch the same memory and one of them writes it, they do so at the same point of the loop. So
/// points may run in any order, and results pass between members in registers.
struct Loop {
  Ints extents;                 ///< Outermost first. Each is at least 2.
  std::vector<Member> members;  ///< In the order of their nodes.

  bool has(Role role) const { return std::ranges::find(members, role, &Member::role) != members.end(); }
  /// Whether each row must be walked in one piece.
  bool needs_whole_rows() const { return has(Role::row_fold) || has(Role::column_sum); }
  bool makes(ValueId value) const;
};

/// Whether the node takes rows of a table by one tensor of indices, and they are long enough for vectors.
bool is_row_gather(const Graph& graph, const Node& node);

/// The loop of a single node, if generated code can run it.
std::optional<Loop> loop_of(const Graph& graph, NodeId node);

/// Fuses two loops into one. Returns nothing unless one loop uses memory that the other writes, and their axes can be
/// aligned so that both touch each such element at the same point.
std::optional<Loop> merged(const Graph& graph, Loop first, Loop second);

}  // namespace pullback::graph
