#include "pullback/ops/linalg/factor/triangular.h"

#include "pullback/ops/linalg/factor/operands.h"

namespace pullback::linalg {
namespace {

using namespace detail;

/// The part of `matrices` that a call of the primitive reads.
Tensor part_read(const Derivation& c, const Tensor& matrices) {
  const int64_t skipped = c.arg<bool>(4) ? 1 : 0;
  return c.arg<bool>(2) ? triu(matrices, skipped) : tril(matrices, -skipped);
}

const Op solve_triangle_op =
    holomorphic_matrix_primitive("_solve_triangle", "Tensor a, Tensor b, bool upper, bool left, bool unitriangular")
        .shape([](const Tensor&, const Tensor& b) { return TensorMeta{b.shape().copy(), b.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& a, const Tensor& b, bool upper, bool left, bool unit) {
          kernels::lapack::solve_triangular(AsBatch(a).transposed_if(!left), {upper == left, unit},
                                            AsBatch(b).transposed_if(!left), AsBatch(out).transposed_if(!left));
        })
        .joint_pullback({0, 1}, reads(0, result()),
                        [](const Derivation& c) -> Tensors {
                          const bool left = c.arg<bool>(3);
                          const Tensor for_b = solve_triangle_op(
                              matrix_transpose(c.input(0)), c.grad(), !c.arg<bool>(2), left, c.arg<bool>(4));
                          if (!c.wants(0)) return {Tensor(), for_b};
                          const Tensor x = matrix_transpose(-c.result());
                          return {part_read(c, left ? times(for_b, x) : times(x, for_b)), for_b};
                        })
        .tangents([](const Derivation& c) -> Tensors {
          const bool left = c.arg<bool>(3);
          Tensor sides = c.grads()[1];
          if (c.grads()[0].defined()) {
            const Tensor change = -part_read(c, c.grads()[0]);
            sides = plus_tangent(sides, left ? times(change, c.result()) : times(c.result(), change));
          }
          return {solve_triangle_op(c.input(0), sides, c.arg<bool>(2), left, c.arg<bool>(4))};
        })
        .axes([](const Tensor&, const Tensor&, bool, bool left) {
          return left ? "...__,..._k->..._k" : "...__,...k_->...k_";
        });

Tensors triangular_solve(const Tensor& b, const Tensor& a, bool upper, bool transposed, bool unitriangular) {
  checked_square("triangular_solve", a);
  const Tensor x = solve_triangular(transposed ? matrix_transpose(a) : a, b, upper != transposed, true, unitriangular);
  return {x, expand_batch(a, batch_of(x)).clone()};
}

const Op triangular_composites[] = {
    composite<solve_triangular>(
        "_linalg_solve_triangular", "Tensor input, Tensor B, *, bool upper, bool left=True, bool unitriangular=False"),
    composite<triangular_solve>(
        "triangular_solve", "Tensor input, Tensor A, bool upper=True, bool transpose=False, bool unitriangular=False")
        .result_names("solution cloned_coefficient"),
};

}  // namespace

Tensor solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool left, bool unitriangular) {
  constexpr std::string_view kOp = "linalg.solve_triangular";
  const Tensor matrices = checked_square(kOp, a);
  return solve_broadcasting(
      kOp, a, checked_sides(kOp, matrices, b, left), left, [&](ShapeRef batch, const Tensor& sides) {
        return solve_triangle_op(expand_batch(matrices, batch), sides, upper, left, unitriangular);
      });
}

}  // namespace pullback::linalg
