// Which axes of a call's operands and results belong together, as sharding needs to know.
#pragma once

#include "pullback/core/op/op.h"

namespace pullback::distributed::detail {

inline constexpr int64_t kWholeAxis = -1;

/// Axes with one label can be cut alike, and the op run on each part. A result that lacks the label then comes out as
/// one term of a reduction.
struct AxisLabels {
  struct Operand {
    Ints labels;
    size_t position;        ///< Of its argument.
    bool is_added = false;  ///< To a sum over labels that it lacks, so only one term may include it.
  };

  SmallVector<Operand, 3> operands;  ///< One for each tensor.
  SmallVector<Ints, 1> results;
  bool is_known = true;  ///< Otherwise every axis is whole.
};

/// From the op's `axes`, or else from its kind and its `Axis` parameters.
AxisLabels label_axes(const Call& call, ListRef<Shape> result_shapes);

}  // namespace pullback::distributed::detail
