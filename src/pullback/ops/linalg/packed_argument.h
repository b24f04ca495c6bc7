// A packed weight as the arguments of an op: "Tensor bytes, int format, int outputs, int inputs".
#pragma once

#include <string_view>

#include "pullback/kernels/packed/layout.h"
#include "pullback/ops/linalg/packed_linear.h"

namespace pullback::detail {

/// The number of the `kernels::WeightFormat`.
int64_t weight_format(const PackedWeight& weight);

/// The weight that the arguments describe. Throws unless `bytes` has the size that the others imply.
PackedWeight checked_weight(std::string_view op, const Tensor& bytes, int64_t format, int64_t outputs, int64_t inputs);
void check_weight(std::string_view op, const PackedWeight& weight);

/// Throws unless `input` is float32 and its last axis has the given size.
void check_float_rows(std::string_view op, const Tensor& input, const SymInt& width);

/// A kernel's view of checked arguments. It holds a copy of bytes that are not contiguous and aligned.
class PackedArgument {
 public:
  PackedArgument(const Tensor& bytes, int64_t format, int64_t outputs, int64_t inputs);
  const kernels::PackedMatrix& matrix() const { return matrix_; }

 private:
  Tensor bytes_;
  kernels::PackedMatrix matrix_;
};

}  // namespace pullback::detail
