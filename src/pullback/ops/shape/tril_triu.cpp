#include "pullback/ops/shape/tril_triu.h"

#include <cstring>

#include "pullback/base/parallel.h"
#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/copy.h"
#include "pullback/ops/creation/factory_options.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/where.h"

namespace pullback {
namespace {

using namespace detail;

const Op triangle_op =
    primitive("_triangle", "Tensor input, int diagonal, bool upper")
        .takes_complex()
        .shape([](const Tensor& input) { return TensorMeta{input.shape().copy(), input.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& input, int64_t diagonal, bool upper) {
          if (out.numel() == 0) return;
          copy_elements(out, input);
          const int64_t height = out.size(-2), width = out.size(-1), size = item_size(out.dtype());
          auto* const data = static_cast<std::byte*>(out.data_ptr());
          parallel_for(row_count(out), kernels::grain_for(width), [&](int64_t begin, int64_t end) {
            for (int64_t row = begin; row < end; ++row) {
              const int64_t edge = std::clamp<int64_t>(row % height + diagonal + (upper ? 0 : 1), 0, width);
              std::memset(data + (row * width + (upper ? 0 : edge)) * size, 0, (upper ? edge : width - edge) * size);
            }
          });
        })
        .decomposition([](const Tensor& input, int64_t diagonal, bool upper) {
          const Tensor columns = arange(input.shape(-1), {.device = input.device()});
          const Tensor crossings = (arange(input.shape(-2), {.device = input.device()}) + diagonal).unsqueeze(1);
          return where(upper ? ge(columns, crossings) : le(columns, crossings), input, false);
        })
        .pullback(
            0, reads(), [](const Derivation& c) { return triangle_op(c.grad(), c.arg<int64_t>(1), c.arg<bool>(2)); })
        .forward(Forward::linear)
        .batching(Batching::leading);

Tensor triangle(const Tensor& input, int64_t diagonal, bool upper) {
  check(input.dim() >= 2, "{}: the input must have at least 2 dimensions, got shape {}", upper ? "triu" : "tril",
        input.shape());
  constexpr int64_t kBeyondAnySize = int64_t{1} << 62;
  return triangle_op(input, std::clamp(diagonal, -kBeyondAnySize, kBeyondAnySize), upper);
}

template <auto triangle>
Tensor triangle_indices(SymInt rows, SymInt columns, int64_t offset, MaybeDType dtype, MaybeDevice device) {
  const Tensor inside = triangle(ones({rows, columns}, {.dtype = DType::boolean}), offset);
  return to(nonzero(inside).t().contiguous(), {dtype, device});
}

const Op tril_triu_composites[] = {
    composite<tril>("tril", "Tensor input, int diagonal=0").in_place(),
    composite<triu>("triu", "Tensor input, int diagonal=0").in_place(),
    composite<triangle_indices<tril>>("tril_indices", "int row, int col, int offset=0, " PULLBACK_OPTIONS),
    composite<triangle_indices<triu>>("triu_indices", "int row, int col, int offset=0, " PULLBACK_OPTIONS),
};

}  // namespace

Tensor tril(const Tensor& input, int64_t diagonal) { return triangle(input, diagonal, false); }
Tensor triu(const Tensor& input, int64_t diagonal) { return triangle(input, diagonal, true); }

Tensor tril_indices(SymInt rows, SymInt columns, int64_t offset, TensorOptions options) {
  return triangle_indices<tril>(rows, columns, offset, options.dtype, options.device);
}

Tensor triu_indices(SymInt rows, SymInt columns, int64_t offset, TensorOptions options) {
  return triangle_indices<triu>(rows, columns, offset, options.dtype, options.device);
}

}  // namespace pullback
