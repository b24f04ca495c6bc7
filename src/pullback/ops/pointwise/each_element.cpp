#include "pullback/ops/pointwise/each_element.h"

#include <array>

#include "pullback/core/op/kernel_support.h"

namespace pullback::detail {

void map_elements(const Call& call, const Tensor& out, DType compute, kernels::PointwiseLoop loop) {
  constexpr int64_t kCallsPerThread = 1024;
  const size_t arity = call.args.size();
  std::array<Ints, 2> strides;
  std::array<kernels::Strided, 2> inputs{};
  for (size_t i = 0; i < arity; ++i) {
    strides[i] = broadcast_strides(call.input(i), out.dim());
    inputs[i] = strided(call.input(i), strides[i]);
  }
  const kernels::PointwiseKernel kernel{
      .float64 = loop,
      .int64 = loop,
      .uint64 = loop,
      .complex128 = loop,
      .arity = static_cast<int>(arity),
      .grain = kCallsPerThread};
  kernels::pointwise(kernel, compute, extents(out), strided(out), {inputs.data(), arity});
}

}  // namespace pullback::detail
