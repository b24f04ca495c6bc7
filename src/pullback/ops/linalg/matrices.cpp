#include "pullback/ops/linalg/matrices.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/linalg/factor/solve.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/complex.h"
#include "pullback/ops/pointwise/surrogate_gradient.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/shape/diagonal.h"
#include "pullback/ops/shape/flip.h"
#include "pullback/ops/shape/pad.h"

namespace pullback {
namespace {

using namespace detail;

const Op matrices_composites[] = {
    composite<matrix_power>("matrix_power", "Tensor input, int n"),
    composite<block_diag>("_block_diag", "Tensor[] tensors"),
    composite<diagflat>("diagflat", "Tensor input, int offset=0"),
    composite<trace>("trace", "Tensor input"),
    composite<kron>("kron", "Tensor input, Tensor other"),
    composite<cross>("cross", "Tensor input, Tensor other, int? dim=None"),
    composite<cross>("_linalg_cross", "Tensor input, Tensor other, *, int dim=-1"),
    composite<linalg::vecdot>("_linalg_vecdot", "Tensor x, Tensor y, *, int dim=-1"),
    composite<diagonal>("_linalg_diagonal", "Tensor A, *, int offset=0, int dim1=-2, int dim2=-1"),
};

}  // namespace

Tensor trace(const Tensor& input) {
  check(input.dim() == 2, "trace: expected a matrix, got shape {}", input.shape());
  return diagonal(input).sum();
}

Tensor diagflat(const Tensor& input, int64_t offset) { return diag_embed(input.flatten(), offset); }

Tensor block_diag(TensorList blocks) {
  if (blocks.empty()) return zeros({1, 0});
  Tensors rows;
  SymInt width = 0, left = 0;
  for (const Tensor& block : blocks) {
    check(block.dim() <= 2, "block_diag: a block has at most 2 dimensions, got shape {}", block.shape());
    rows.push_back(block.dim() == 2 ? block : block.reshape({1, block.sym_numel()}));
    width += rows.back().shape(1);
  }
  for (Tensor& row : rows) {
    const SymInt right = left + row.shape(1);
    row = constant_pad(row, {std::exchange(left, right), width - right});
  }
  return cat(rows);
}

Tensor kron(const Tensor& a, const Tensor& b) {
  Shape outer_sizes, inner_sizes, merged;
  for (int64_t axis = -std::max(a.dim(), b.dim()); axis < 0; ++axis) {
    const SymInt blocks = -axis <= a.dim() ? a.shape(axis) : 1, within = -axis <= b.dim() ? b.shape(axis) : 1;
    for (const SymInt size : {blocks, SymInt(1)}) outer_sizes.push_back(size);
    for (const SymInt size : {SymInt(1), within}) inner_sizes.push_back(size);
    merged.push_back(blocks * within);
  }
  return (a.view(outer_sizes) * b.view(inner_sizes)).reshape(merged);
}

Tensor matrix_power(const Tensor& input, int64_t exponent) {
  check(input.dim() >= 2 && input.shape(-1) == input.shape(-2), "matrix_power: expected square matrices, got shape {}",
        input.shape());
  if (exponent < 0) {
    const Tensor inverse = linalg::inv(input);
    return exponent == -1 ? inverse : matmul(matrix_power(inverse, -(exponent + 1)), inverse);
  }
  if (exponent == 0)
    return with_zero_gradient(eye(input.shape(-1), {}, input.options()).expand(input.shape()).clone(), input);
  if (exponent == 1) return input.clone();
  const Tensor even = matrix_power(matmul(input, input), exponent / 2);
  return exponent % 2 == 0 ? even : matmul(even, input);
}

Tensor cross(const Tensor& a, const Tensor& b, std::optional<int64_t> named) {
  const ShapeRef shape = a.shape();
  const int64_t first = std::ranges::find(shape, SymInt(3)) - shape.begin();
  check(named || first < a.dim(), "cross: no dimension of shape {} has size 3", a.shape());
  const int64_t axis = named.value_or(first);
  check(a.dim() == b.dim() && a.shape(axis) == 3 && b.shape(axis) == 3,
        "cross: shapes {} and {} must have equal ranks, and size 3 in dimension {}", a.shape(), b.shape(), axis);
  return roll(a * roll(b, {-1}, axis) - roll(a, {-1}, axis) * b, {-1}, axis);
}

Tensor linalg::vecdot(const Tensor& x, const Tensor& y, int64_t axis) {
  check(x.is_inexact() && x.dtype() == y.dtype(),
        "linalg.vecdot: expected one floating point or complex dtype, got {} and {}", x.dtype(), y.dtype());
  return (conj(x) * y).sum(axis);
}

}  // namespace pullback
