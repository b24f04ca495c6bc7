// A block of a larger tensor, such as the part that one rank holds.
#pragma once

#include "pullback/sym/shape.h"

namespace pullback::detail {

struct Region {
  Shape shape;
  // The shape of the larger tensor, and where in it the block starts. Both are empty if the block is all of it.
  Ints whole = {};
  Ints origin = {};
};

}  // namespace pullback::detail
