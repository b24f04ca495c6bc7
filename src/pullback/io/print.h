// Tensors as text, laid out as PyTorch prints them.
#pragma once

#include <iosfwd>
#include <optional>
#include <string>

#include "pullback/core/tensor.h"

namespace pullback {

struct PrintOptions {
  int precision = 4;
  int64_t threshold = 1000;  ///< A tensor with more elements shows only `edge_items` at each end of each axis.
  int64_t edge_items = 3;
  int64_t line_width = 80;
  std::optional<bool> scientific;  ///< By default, if the values are very large, very small or far apart.
};

/// The elements in nested brackets, for text that starts at column `indent`. The tensor must have memory of its own.
std::string format_elements(const Tensor& tensor, const PrintOptions& options = {}, int64_t indent = 0);

/// The elements, dtype and shape. It never communicates: for a tensor that has no memory of its own, such as a sharded
/// one, it leaves the elements out. `fmt` formats a tensor in the same way.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace pullback
