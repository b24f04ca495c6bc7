#include "pullback/ops/linalg/factor/matrix_exp.h"

#include "pullback/ops/linalg/factor/operands.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/min_max.h"
#include "pullback/ops/shape/cat.h"

namespace pullback::linalg {
namespace {

using namespace detail;

/// The derivative at `a` along `direction` is the top right block of the exponential of [[a, direction], [0, a]]
/// (Mathias, "A chain rule for matrix functions and applications", 1996). A long direction is shortened first, or it
/// would cost `a` its accuracy.
Tensor change_of_exponential(const Tensor& a, const Tensor& direction) {
  const SymInt n = a.shape(-1);
  if (n == 0) return direction;
  const Tensor length = amax(abs(direction.detach()).sum(-1, true), -2, true), scale = where(gt(length, 1), length, 1);
  const Tensor blocks = cat({cat({a, direction / scale}, -1), cat({zeros_like(a), a}, -1)}, -2);
  return matrix_exp(blocks).narrow(-2, 0, n).narrow(-1, n, n) * scale;
}

const Op matrix_exp_op =
    holomorphic_matrix_primitive("_matrix_exponential", "Tensor a")
        .shape([](const Tensor& a) { return TensorMeta{a.shape().copy(), a.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& a) { kernels::lapack::matrix_exp(AsBatch(a), AsBatch(out)); })
        .pullback(0, reads(0),
                  [](const Derivation& c) { return change_of_exponential(matrix_transpose(c.input(0)), c.grad()); })
        .tangents([](const Derivation& c) -> Tensors { return {change_of_exponential(c.input(0), c.grad())}; })
        .axes([] { return "...__->...__"; });

const Op matrix_exp_composite = composite<matrix_exp>("matrix_exp", "Tensor input");

}  // namespace

Tensor matrix_exp(const Tensor& a) {
  const Tensor wide = a.is_floating_point() ? a.to(compute_dtype(a.dtype())) : a;
  return matrix_exp_op(checked_square("linalg.matrix_exp", wide)).to(a.dtype());
}

}  // namespace pullback::linalg
