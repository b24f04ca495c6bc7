#include "pullback/distributed/collectives/combine.h"

#include "pullback/base/scratch.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/kernels/pointwise/pointwise.h"

namespace pullback::distributed::detail {
namespace {

using kernels::Strided;

/// Blocks of this many elements stay in the cache, and are too small to be shared among threads.
constexpr int64_t kBlock = kernels::kElementsPerThread / 8;
constexpr int64_t kUnit = 1, kRepeat = 0;

const kernels::PointwiseKernel& combining_kernel(ReduceOp op) {
  switch (op) {
    case ReduceOp::product: return kernels::pointwise_kernel<scalar::Mul>();
    case ReduceOp::min: return kernels::pointwise_kernel<scalar::Minimum>();
    case ReduceOp::max: return kernels::pointwise_kernel<scalar::Maximum>();
    case ReduceOp::bit_and: return kernels::pointwise_kernel<scalar::BitwiseAnd>();
    case ReduceOp::bit_or: return kernels::pointwise_kernel<scalar::BitwiseOr>();
    case ReduceOp::bit_xor: return kernels::pointwise_kernel<scalar::BitwiseXor>();
    default: return kernels::pointwise_kernel<scalar::Add>();
  }
}

void divide_block(Strided out, Strided sums, int64_t length, double terms) {
  const auto& divide = is_floating(out.dtype) ? kernels::pointwise_kernel<scalar::Div>()
                                              : kernels::pointwise_kernel<scalar::TruncDivide>();
  kernels::pointwise(
      divide, compute_dtype(out.dtype), {&length, 1}, out, std::array{sums, Strided{&terms, DType::float64, &kRepeat}});
}

}  // namespace

void combine_terms(std::byte* out, ListRef<std::byte*> terms, DType dtype, int64_t count, ReduceOp op) {
  const DType compute = compute_dtype(dtype);
  const Scratch<double> memory(kBlock);
  const Strided running{memory.data(), compute, &kUnit};
  for (int64_t first = 0; first < count; first += kBlock) {
    const int64_t length = std::min(kBlock, count - first);
    const auto block = [&](std::byte* data) { return Strided{data + first * item_size(dtype), dtype, &kUnit}; };
    for (size_t i = 1; i < terms.size(); ++i) {
      const bool is_last = i + 1 == terms.size() && op != ReduceOp::avg;
      kernels::pointwise(combining_kernel(op), compute, {&length, 1}, is_last ? block(out) : running,
                         std::array{i == 1 ? block(terms[0]) : running, block(terms[i])});
    }
    if (op == ReduceOp::avg) divide_block(block(out), running, length, static_cast<double>(terms.size()));
  }
}

void divide_sums(std::byte* sums, DType dtype, int64_t count, int terms) {
  for (int64_t first = 0; first < count; first += kBlock) {
    const Strided block{sums + first * item_size(dtype), dtype, &kUnit};
    divide_block(block, block, std::min(kBlock, count - first), terms);
  }
}

}  // namespace pullback::distributed::detail
