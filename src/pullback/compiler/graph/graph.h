// The compiler's intermediate representation: a list of kernel calls over values that are each assigned once.
//
// A `Value` is the contents of a piece of memory between two writes. A `Node` reads and writes `View`s of values.
// Because views are only geometry and a write makes a new value, passes see all aliasing plainly. A `Frame` holds the
// memory of one run, and can run any node with its op's eager kernel. The folder knows ops only through their `Op`
// objects.
#pragma once

#include <string>
#include <vector>

#include "pullback/compiler/graph/argument.h"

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
  ValueId previous = kNone;  ///< The value that this one overwrites, partly or fully. No later node may read that one.
  Geometry layout = {};      ///< Set on the first value of a memory: covers all the elements that the graph uses.
  int32_t source = kNone;    ///< Its place among a run's inputs or scalars.
  bool is_number = false;    ///< A scalar that was a plain number, for type promotion.
  bool escapes = false;      ///< It is needed after the graph has run.
  bool is_exposed = false;   ///< A custom function has saved it, and so may write to it in the backward pass.
  bool in_pieces = false;    ///< Several nodes each write a separate part of it, as after a `cat` is decomposed.
};

/// Some elements of a value, named by a shape, strides and an offset. View ops such as `transpose` make no nodes: they
/// only change the geometry with which the next node reads the value.
struct View {
  ValueId value;  ///< `kNone` for a prototype, whose elements are not read, and for an omitted result.
  Geometry geometry;
  /// The op sees the last axis as the two parts of complex numbers. Values in memory are never complex, so a complex
  /// tensor and its real views are views of one value.
  bool is_complex = false;

  friend bool operator==(const View& a, const View& b) {
    return a.value == b.value && a.geometry.offset == b.geometry.offset && a.geometry.shape == b.geometry.shape &&
           a.geometry.strides == b.geometry.strides && a.is_complex == b.is_complex;
  }
};

struct Node {
  const Op* op;
  KernelForm form;  ///< That of the op, or opaque if the call has complex operands or results.
  std::vector<Argument> arguments;
  std::vector<View> inputs;   ///< One for each tensor among the arguments.
  std::vector<View> results;  ///< An op that writes to its arguments makes a new value for each.
  bool in_place = false;
  bool accumulates = false;  ///< A product that has one more input, to which it adds its result.
  DType operand_dtype{};     ///< The common dtype of a formula's operands.
  int32_t line = kNone;      ///< If the node can throw, the index of its source line in `Trace::lines`.

  bool can_fail() const { return line != kNone; }
  /// Whether it takes lists of tensors, and writes the `i`th of some from the `i`th of each, as an optimizer does.
  bool is_update() const { return op->writes_arguments() && !op->checks_values; }
};

/// Nodes run in order.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<View> saved;  ///< What the backward pass reads.

  /// Adds a value. It lives in the memory of its `previous` if it has one, and otherwise in new memory.
  ValueId add(Value value);

  const Value& memory_of(ValueId value) const { return values[values[value].memory]; }
  int64_t bytes(ValueId value) const;
  bool writes_input(const Node& node) const;

  /// For each value, the node that makes it, or the last node that makes a piece of it. Inputs and scalars get `kNone`.
  std::vector<NodeId> producers() const;
  /// For each value, whether a node overwrites it.
  std::vector<bool> overwritten() const;

  /// Calls `visit(value)` for each value that a node needs: those that it reads, and those that it writes into.
  template <class Visit>
  void for_each_needed(const Node& node, const Visit& visit) const {
    for (const View& input : node.inputs) {
      if (input.value != kNone) visit(input.value);
    }
    for (const View& result : node.results) {
      if (result.value != kNone && values[result.value].previous != kNone) visit(values[result.value].previous);
    }
  }
};

/// Throws if a value is read before it is made or after it is overwritten, or a view leaves its memory.
void verify(const Graph& graph);

/// Readable text, with one line for each node.
std::string to_string(const Graph& graph);
std::string describe(const Graph& graph, const Node& node);
/// A value's name, dtype and shape.
std::string describe(const Graph& graph, ValueId value);

}  // namespace pullback::graph
