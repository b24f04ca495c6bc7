// The result of an op that picks elements and says where they were.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

struct ValuesAndIndices {
  Tensor values;
  Tensor indices;
};

namespace detail {

inline constexpr std::string_view kValuesAndIndices = "values indices";

}  // namespace detail
}  // namespace pullback
