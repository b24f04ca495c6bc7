#include "pullback/ops/linalg/factor/cholesky.h"

#include "pullback/ops/linalg/factor/failure.h"
#include "pullback/ops/linalg/factor/operands.h"
#include "pullback/ops/linalg/factor/triangular.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/min_max.h"

namespace pullback::linalg {
namespace {

using namespace detail;

// The rules are those of Murray, "Differentiation of the Cholesky decomposition" (2016).
const Op cholesky_op =
    matrix_primitive("_cholesky_factor", "Tensor a, bool transposed")
        .shape([](const Tensor& a) { return TensorMetas{{a.shape().copy(), a.dtype()}, info_for(a)}; })
        .kernel([](TensorList out, const Tensor& a) {
          kernels::lapack::cholesky(AsBatch(a), AsBatch(out[0]), out[1].data<int32_t>());
        })
        .differentiable_results(1)
        .pullback(0, reads(result()),
                  [](const Derivation& c) {
                    const Tensor upper = adjoint(c.result());
                    Tensor middle = mirrored_lower(times(upper, c.grad())) * 0.5;
                    // Its imaginary diagonal is no direction of a Hermitian matrix. This gives it PyTorch's sign.
                    if (c.arg<bool>(1) && middle.is_complex()) middle = adjoint(middle);
                    return solve_triangular(c.result(), solve_triangular(upper, middle, true), false, false);
                  })
        .tangents([](const Derivation& c) -> Tensors {
          const Tensor& lower = c.result();
          const Tensor whitened =
              solve_triangular(adjoint(lower), solve_triangular(lower, c.grad(), false), true, false);
          return {times(lower, tril(where(diagonal_mask(lower), whitened * 0.5, whitened)))};
        })
        .axes([] { return "...__->...__,..."; });

// As in PyTorch, the derivatives are those of (L Lᴴ)⁻¹ b for a full matrix L, so its gradient is not triangular.
const Op solve_by_cholesky_op =
    matrix_primitive("_solve_by_cholesky", "Tensor lower, Tensor b")
        .shape([](const Tensor&, const Tensor& b) { return TensorMeta{b.shape().copy(), b.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& lower, const Tensor& b) {
          const AsBatch factors(lower), x(out);
          kernels::lapack::solve_triangular(factors, {.upper = false}, AsBatch(b), x);
          kernels::lapack::solve_triangular(factors.transposed_if(true), {.upper = true, .conjugated = true}, x, x);
        })
        .joint_pullback(
            {0, 1}, reads(0, result()),
            [](const Derivation& c) -> Tensors {
              const Tensor &lower = c.input(0), &x = c.result();
              const Tensor for_b = solve_by_cholesky_op(lower, c.grad());
              if (!c.wants(0)) return {Tensor(), for_b};
              // For a few sides, no product of two square matrices is needed.
              if (x.shape(-1) * 2 < x.shape(-2)) {
                const Tensor negated = -for_b;
                return {times(negated, times(adjoint(x), lower)) + times(x, times(adjoint(negated), lower)), for_b};
              }
              const Tensor half = times(for_b, adjoint(x));
              return {times(-(half + adjoint(half)), lower), for_b};
            })
        .tangents([](const Derivation& c) -> Tensors {
          Tensor sides = c.grads()[1];
          if (c.grads()[0].defined()) {
            const Tensor half = times(c.grads()[0], adjoint(c.input(0)));
            sides = plus_tangent(sides, -times(half + adjoint(half), c.result()));
          }
          return {solve_by_cholesky_op(c.input(0), sides)};
        })
        .axes([] { return "...__,..._k->..._k"; });

const Op cholesky_composites[] = {
    composite<cholesky>("_linalg_cholesky", "Tensor input, *, bool upper=False"),
    composite("_linalg_cholesky_ex", "Tensor input, *, bool upper=False, bool check_errors=False",
              [](const Tensor& a, bool upper, bool check_errors) {
                CholeskyFactor found = cholesky_ex(a, upper);
                if (check_errors) require_success(found.info, Attempt::cholesky);
                return found;
              })
        .result_names("L info"),
    composite<cholesky>("cholesky", "Tensor input, bool upper=False"),
    composite<cholesky_solve>("cholesky_solve", "Tensor input, Tensor input2, bool upper=False"),
    composite<cholesky_inverse>("cholesky_inverse", "Tensor input, bool upper=False"),
};

}  // namespace

CholeskyFactor cholesky_ex(const Tensor& a, bool upper) {
  const Tensor matrices = checked_square("linalg.cholesky", a);
  const Tensors found = cholesky_op.results(upper ? matrix_transpose(matrices) : matrices, upper);
  return {upper ? matrix_transpose(found[0]).contiguous() : found[0], found[1]};
}

Tensor cholesky(const Tensor& a, bool upper) {
  const auto [factor, info] = cholesky_ex(a, upper);
  require_success(info, Attempt::cholesky);
  return factor;
}

Tensor cholesky_solve(const Tensor& b, const Tensor& factor, bool upper) {
  constexpr std::string_view kOp = "cholesky_solve";
  const Tensor checked = checked_square(kOp, factor), lower = upper ? adjoint(checked) : checked;
  return solve_broadcasting(kOp, lower, checked_sides(kOp, lower, b), true, [&](ShapeRef batch, const Tensor& sides) {
    return solve_by_cholesky_op(expand_batch(lower, batch), sides);
  });
}

Tensor cholesky_inverse(const Tensor& factor, bool upper) {
  const Tensor checked = checked_square("cholesky_inverse", factor);
  if (checked.shape(-1) > 0) {
    const auto [has_zero, position] = max(eq(main_diagonal(checked), 0).to(DType::int32), -1);
    require_success((has_zero * (position + 1)).to(DType::int32), Attempt::cholesky_inverse);
  }
  return cholesky_solve(identities_like(checked), checked, upper);
}

}  // namespace pullback::linalg
