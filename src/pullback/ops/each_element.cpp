#include "pullback/ops/each_element.h"

#include "pullback/base/parallel.h"
#include "pullback/core/kernel_support.h"

namespace pullback::detail {
namespace {

constexpr int64_t kCallsPerThread = 1024;

Tensor spread_copy(const Tensor& input, const Tensor& out, DType dtype) {
  Tensor copy = allocate_tensor(out.shape().copy(), {}, dtype, Device::cpu);
  copy_elements(copy, input);
  return copy;
}

/// Writes `function(element, position)` for each element of the first operand.
template <class T, class Function>
void map_first_operand(const Call& call, const Tensor& out, const Function& function) {
  const Tensor values = spread_copy(call.input(0), out, dtype_of<T>);
  T* data = values.data<T>();
  parallel_for(out.numel(), kCallsPerThread, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) data[i] = function(data[i], i);
  });
  copy_elements(out, values);
}

template <class T>
void map_pairs(const Call& call, const Tensor& out, T (*function)(T, T)) {
  const Tensor others = spread_copy(call.input(1), out, dtype_of<T>);
  map_first_operand<T>(call, out, [&, other = others.data<T>()](T x, int64_t i) { return function(x, other[i]); });
}

}  // namespace

void map_elements(const Call& call, const Tensor& out, double (*function)(double)) {
  map_first_operand<double>(call, out, [&](double x, int64_t) { return function(x); });
}
void map_elements(const Call& call, const Tensor& out, double (*function)(double, double)) {
  map_pairs(call, out, function);
}
void map_elements(const Call& call, const Tensor& out, int64_t (*function)(int64_t, int64_t)) {
  map_pairs(call, out, function);
}

}  // namespace pullback::detail
