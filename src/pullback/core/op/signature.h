// An op's parameters, parsed from text such as "Tensor input, int? dim=None, *, bool keepdim=False".
#pragma once

#include <string_view>
#include <vector>

#include "pullback/core/op/arg.h"

namespace pullback::detail {

enum class ParamType : uint8_t {
  tensor,     ///< `Tensor`
  operand,    ///< `Operand`: a tensor or a number.
  tensors,    ///< `Tensor[]`
  written,    ///< `Tensor![]`: tensors that the op changes.
  scalar,     ///< `Scalar`
  boolean,    ///< `bool`
  integer,    ///< `int`
  integers,   ///< `int[]`
  real,       ///< `float`
  text,       ///< `str`
  axis,       ///< `Axis`: an axis of the operands, counted from 0.
  axes,       ///< `Axis[]`
  shape,      ///< `Shape`: the shape of the result.
  dtype,      ///< `DType`
  device,     ///< `Device`
  format,     ///< `MemoryFormat`
  generator,  ///< `Generator`
};

struct Param {
  std::string_view name;
  std::string_view type_name;
  ParamType type;
  bool optional;  ///< `type?` also takes None.
  bool variadic;  ///< `type...` is a list that Python may spell as separate arguments.
  bool keyword_only;
  std::optional<Arg> default_value;
};

/// `text` must outlive the result.
std::vector<Param> parse_signature(std::string_view text);

}  // namespace pullback::detail
