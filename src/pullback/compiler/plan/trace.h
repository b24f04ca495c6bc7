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

  /// Declares a value that exists before the graph runs. Inputs are numbered in the order of these calls.
  ValueId add_input(DType dtype);

  // A call is written as `begin_call`, then each argument with its operands, then each result.
  void begin_call(const Op& op, bool in_place, DType operand_dtype, bool can_fail, size_t results);
  void add_argument(const Arg& arg, bool varies);
  /// The offset is recorded relative to `origin`.
  void add_operand(ValueId value, DType dtype, const Geometry& geometry, int64_t origin);
  void add_number(Scalar number);
  ValueId add_result(ValueId overwritten, DType dtype, const Geometry& geometry, int64_t origin);
  void omit_result();

  void add_saved(ValueId value, DType dtype, const Geometry& geometry, int64_t origin);
  void add_escape(ValueId value);

  graph::Graph to_graph() const;

  std::vector<Scalar> scalars;
  std::vector<std::string> lines;  ///< The user's source line for each call that can fail.

 private:
  std::vector<int64_t> words_;
  ValueId values_ = 0;
  size_t calls_ = 0;
};

}  // namespace pullback::capture
