// Recorded calls in a form that is quick to write and to compare.
#pragma once

#include "pullback/compiler/graph/graph.h"

namespace pullback::capture {

using graph::ValueId;

/// The calls of a segment, encoded as a list of integers (`words`). Two runs with equal words differ only in their
/// inputs' elements and in their scalars, so one plan serves both. Values are numbered in the order in which they
/// appear. A complex tensor is recorded as its real and imaginary parts, in which an `origin` is counted too.
class Trace {
 public:
  const std::vector<int64_t>& words() const { return words_; }
  size_t call_count() const { return calls_; }
  /// The words name these by their addresses, and so mean nothing once one is gone.
  const std::vector<std::shared_ptr<const Trace>>& included() const { return included_; }
  /// Keeps the capacity.
  void clear();

  /// Declares a value that exists before the graph runs. Inputs are numbered in the order of these calls.
  ValueId add_input(DType dtype);

  // A call is written as `begin_call`, then each argument with its operands, then each result.
  void begin_call(const Op& op, bool in_place, DType operand_dtype, bool can_fail, size_t results);
  /// How a number enters a trace. A `named` one is passed to each run and also written down, so that passes can tell
  /// which are equal.
  enum class Passing : uint8_t { fixed, varies, named };
  void add_argument(const Arg& arg, Passing passing);
  /// The offset is recorded relative to `origin`.
  void add_operand(ValueId value, DType dtype, const Geometry& geometry, int64_t origin);
  void add_number(Scalar number);
  ValueId add_result(ValueId overwritten, DType dtype, const Geometry& geometry, int64_t origin);
  void omit_result();

  /// Where an input of an included trace is: in which value, and how far that trace's offsets lie from this one's.
  struct Binding {
    ValueId value;
    int64_t shift;
  };
  /// Appends all the calls of another trace, at the cost of a few words for each of its inputs. That trace must write
  /// to no input and have no call that can fail, and the caller appends its scalars. Returns the first of the values
  /// that it makes, which follow in their order.
  ValueId include(const std::shared_ptr<const Trace>& other, std::span<const Binding> inputs);

  /// Makes a copy of `value`, which is a whole tensor, or of `alternative` once `prefer` has been given the choice.
  struct Choice {
    ValueId made;
    size_t word;
  };
  Choice add_choice(ValueId value, DType dtype, const Geometry& geometry, ValueId alternative, const Geometry& layout);
  void prefer_alternative(const Choice& choice) { words_[choice.word] = 1; }

  /// `is_exposed` says that a custom function will get the tensor.
  void add_saved(ValueId value, DType dtype, const Geometry& geometry, int64_t origin, bool is_exposed);
  void add_escape(ValueId value);

  graph::Graph to_graph() const;

  std::vector<Scalar> scalars;
  std::vector<std::string> lines;  ///< The user's source line for each call that can fail.

 private:
  std::vector<int64_t> words_;
  std::vector<std::shared_ptr<const Trace>> included_;
  ValueId values_ = 0;
  int32_t inputs_ = 0;
  size_t calls_ = 0;
};

}  // namespace pullback::capture
