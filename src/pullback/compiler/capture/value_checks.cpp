#include "pullback/compiler/capture/value_checks.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/sym/shape_math.h"

namespace pullback::capture {
namespace {

constexpr int64_t kMostIndices = 1 << 16;

bool has_no_zero_divisor(Args args) {
  return detail::all_elements<int64_t>(args[1].as<Tensor>(), [](int64_t divisor) { return divisor != 0; });
}

}  // namespace

detail::ValueCheck value_check_of(const Call& call, const detail::TensorMetas& results) {
  if (call.op.form.divides && !is_inexact(results[0].dtype)) return {1, has_no_zero_divisor};
  return call.op.value_check;
}

bool is_index_arithmetic(const Call& call, const detail::TensorMetas& results) {
  const auto could_be_indices = [](const detail::TensorMeta& meta) {
    return !is_inexact(meta.dtype) && element_count(meta.shape) <= kMostIndices;
  };
  if (results.empty() || !std::ranges::all_of(results, could_be_indices)) return false;
  // A dropout mask is no index, and under a memory budget it is drawn again instead of being kept.
  if (call.op.is_random && results[0].dtype == DType::boolean) return false;
  return !any_tensor(call.args, [&](size_t position, const Tensor& tensor) {
    if (position == 0 && call.op.first_is_prototype) return false;
    return tensor.is_inexact() || tensor.numel() > kMostIndices;
  });
}

}  // namespace pullback::capture
