// The compiler's intermediate representation: a list of kernel calls over values that are each assigned once.
#pragma once

#include <string>
#include <vector>

#include "pullback/graph/argument.h"

namespace pullback::graph {

using detail::Argument, detail::BoundArgs, detail::describe_call, detail::KernelForm, detail::kNone;

using ValueId = int32_t;
using NodeId = int32_t;

/// The contents of one piece of memory, between two writes to it.
struct Value {
  enum class Kind : uint8_t {
    input,   ///< It exists before the graph runs.
    scalar,  ///< One number, which stands for any number of elements.
    made,
  };

  Kind kind;
  DType dtype;
  ValueId memory;            ///< The first value in the same memory, which may be this one.
  ValueId previous = kNone;  ///< What it overwrites, in part or as a whole. No later node reads that.
  Geometry layout = {};      ///< Of a first value: all of the memory that the graph uses.
  int32_t source = kNone;    ///< Its place among a run's inputs or scalars.
  bool is_number = false;    ///< A scalar that was a plain number, for type promotion.
  bool escapes = false;      ///< It is needed after the graph has run.
  bool in_pieces = false;    ///< Several nodes make it, each a part of its own.
};

/// Some elements of a value. Views are no nodes: they are only the geometry of their readers' windows.
struct Window {
  ValueId value;  ///< None for a model, of which nothing is read, and for an omitted result.
  Geometry geometry;
};

struct Node {
  const Op* op;
  std::vector<Argument> arguments;
  std::vector<Window> inputs;   ///< One for each tensor among the arguments.
  std::vector<Window> results;  ///< An op that writes to its arguments makes a new value for each.
  bool in_place = false;
  DType operand_dtype{};  ///< In which the operands of a formula meet.
  int32_t line = kNone;   ///< If it can fail, its place among a run's source lines.

  bool can_fail() const { return line != kNone; }
};

/// Nodes run in order.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<Window> saved;  ///< What the backward pass reads.

  /// Adds a value that starts a memory, unless it has a `previous`.
  ValueId add(Value value);

  const Value& memory_of(ValueId value) const { return values[values[value].memory]; }
  int64_t bytes(ValueId value) const;
  bool writes_input(const Node& node) const;

  /// For each value, the node that makes it, or the last that makes a piece; none for inputs and scalars.
  std::vector<NodeId> producers() const;
  /// For each value, whether a node overwrites it.
  std::vector<bool> overwritten() const;

  /// Calls `visit(value)` for each value that a node needs: those that it reads, and those that it writes into.
  template <class Visit>
  void for_each_needed(const Node& node, const Visit& visit) const {
    for (const Window& input : node.inputs) {
      if (input.value != kNone) visit(input.value);
    }
    for (const Window& result : node.results) {
      if (result.value != kNone && values[result.value].previous != kNone) visit(values[result.value].previous);
    }
  }
};

/// Throws if a value is read before it is made or after it is overwritten, or a window leaves its memory.
void verify(const Graph& graph);

/// A readable program: one line for each node.
std::string to_string(const Graph& graph);
std::string describe(const Graph& graph, const Node& node);
/// A value's name, dtype and shape.
std::string describe(const Graph& graph, ValueId value);

}  // namespace pullback::graph
