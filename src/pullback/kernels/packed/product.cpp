#include "pullback/kernels/packed/product.h"

#include <numeric>
#include <vector>

#include "pullback/base/scratch.h"
#include "pullback/kernels/gemm/gemm.h"
#include "pullback/kernels/packed/packing.h"

namespace pullback::kernels {

void multiply_packed(const PackedProduct& p) {
  const int64_t inputs = p.weight.inputs;
  std::vector<int64_t> ids(p.outputs);
  std::iota(ids.begin(), ids.end(), p.first_output);
  const Scratch<float> weight(p.outputs * inputs);
  unpack_rows(p.weight, ids.data(), p.outputs, weight.data());
  const Matrix<const float> input{p.input, p.depth(), 1};
  const Matrix<const float> b{weight.data(), p.transposed ? inputs : 1, p.transposed ? 1 : inputs};
  gemm<float>({p.rows, p.width(), p.depth(), input, b, p.out, p.width(), p.bias, p.accumulate});
  const LowRankUpdate& u = p.update;
  if (u.rank == 0) return;
  gemm<float>({p.rows, u.rank, p.depth(), input, u.down, u.projected, u.rank});
  for (int64_t i = 0; i < p.rows * u.rank; ++i) u.projected[i] *= u.scale;
  gemm<float>({p.rows, p.width(), u.rank, {u.projected, u.rank, 1}, u.up, p.out, p.width(), nullptr, true});
}

}  // namespace pullback::kernels
