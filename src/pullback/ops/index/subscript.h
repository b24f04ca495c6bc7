// NumPy's subscripts: `x[1, ::2, None, ..., mask]`.
#pragma once

#include <variant>

#include "pullback/core/tensor.h"

namespace pullback {

struct Slice {
  std::optional<SymInt> start;
  std::optional<SymInt> end;
  SymInt step = 1;
};
struct NewAxis {};
struct Ellipsis {};

/// A tensor is a list of positions or, if it is bool, a mask.
using Subscript = std::variant<SymInt, Slice, NewAxis, Ellipsis, Tensor>;

/// A view, unless a subscript is a tensor.
Tensor get_item(const Tensor& input, ListRef<Subscript> subscripts);
void set_item(const Tensor& input, ListRef<Subscript> subscripts, const Operand& value);

}  // namespace pullback
