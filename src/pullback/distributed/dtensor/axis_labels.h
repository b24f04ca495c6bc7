// Works out which axes of a call's operands and results correspond, so that they can be sharded together.
#pragma once

#include "pullback/core/op/op.h"

namespace pullback::distributed::detail {

/// The label of an axis that cannot be sharded.
inline constexpr int64_t kUnshardable = -1;

/// A label for each axis, as in einsum. If all axes with one label are sharded in the same way, the op can run on the
/// local parts. A result that lacks that label is then partial: each rank has one term of a reduction.
struct AxisLabels {
  struct Operand {
    Ints labels;
    size_t position;        ///< The position of its argument.
    bool is_added = false;  ///< The operand is added to a sum, as a bias is, so only one rank's term may include it.
  };

  SmallVector<Operand, 3> operands;  ///< One for each tensor.
  SmallVector<Ints, 1> results;
  bool is_known = true;  ///< False if the op says nothing about its axes. None can then be sharded.
};

/// Takes the labels from the op's `axes` rule if it has one, and otherwise from its `KernelForm` and its `Axis`
/// parameters.
AxisLabels label_axes(const Call& call, ListRef<Shape> result_shapes);

}  // namespace pullback::distributed::detail
