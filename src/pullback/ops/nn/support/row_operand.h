// Hands a tensor to a kernel that reads rows wherever they lie.
#pragma once

#include "pullback/core/op/kernel_support.h"
#include "pullback/kernels/loops/rows.h"

namespace pullback::detail {

/// Holds the tensor itself if it has rows of several adjacent elements, and otherwise a contiguous copy.
template <class T>
class RowOperand {
 public:
  explicit RowOperand(const Tensor& tensor)
      : tensor_(tensor.dim() > 0 && tensor.size(-1) > 1 && tensor.stride(-1) == 1 ? tensor : packed(tensor)) {}

  operator kernels::StridedRows<T>() const { return {tensor_.data<T>(), tensor_.strides().data()}; }

 private:
  Tensor tensor_;
};

}  // namespace pullback::detail
