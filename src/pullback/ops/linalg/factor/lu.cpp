#include "pullback/ops/linalg/factor/lu.h"

#include <numeric>

#include "pullback/ops/creation/arange.h"
#include "pullback/ops/index/gather.h"
#include "pullback/ops/linalg/factor/failure.h"
#include "pullback/ops/linalg/factor/operands.h"
#include "pullback/ops/linalg/factor/triangular.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/reduce/sort.h"
#include "pullback/ops/shape/pad.h"
#include "pullback/ops/support/axes.h"

namespace pullback::linalg {
namespace {

using namespace detail;

bool names_rows(const Tensor& pivots, int64_t rows) {
  return all_elements<int32_t>(pivots, [&](int32_t pivot) { return pivot >= 1 && pivot <= rows; });
}

// Row i of L U is row `result[i]` of the matrix.
const Op pivot_order_op =
    primitive("_pivot_order", "Tensor pivots, int rows")
        .shape([](const Tensor& pivots, SymInt rows) {
          return TensorMeta{leading_sizes_and(pivots, pivots.dim() - 1, {rows}), DType::int64};
        })
        .kernel([](const Tensor& out, const Tensor& pivots, int64_t rows) {
          check(names_rows(pivots, rows), "linalg: pivots must lie between 1 and {}, as those of lu_factor do", rows);
          const Tensor exchanges = packed(pivots);
          const int32_t* next = exchanges.data<int32_t>();
          for (int64_t i = 0, steps = pivots.size(-1); i < row_count(out); ++i) {
            int64_t* const order = out.data<int64_t>() + i * rows;
            std::iota(order, order + rows, 0);
            for (int64_t step = 0; step < steps; ++step) std::swap(order[step], order[*next++ - 1]);
          }
        })
        .checks_values(0, [](const Tensor& pivots, int64_t rows) { return names_rows(pivots, rows); })
        .axes([] { return "..._->..._"; })
        .batching(Batching::leading);

/// Multiplies the matrices by Pᵀ, or by P if the exchanges are `undone`.
Tensor with_rows_exchanged(const Tensor& matrices, const Tensor& pivots, bool undone) {
  const Tensor order = pivot_order_op(pivots, matrices.shape(-2));
  return gather(matrices, -2, (undone ? argsort(order) : order).unsqueeze(-1).expand(matrices.shape()));
}

Tensor top_left(const Tensor& matrices, SymInt rows, SymInt columns) {
  return matrices.narrow(-2, 0, rows).narrow(-1, 0, columns);
}

Tensor padded_like(const Tensor& part, const Tensor& whole) {
  return constant_pad(part, {0, whole.shape(-1) - part.shape(-1), 0, whole.shape(-2) - part.shape(-2)});
}

/// The two factors of a compact form, and the square at its top left, which holds the triangle of each.
struct LuParts {
  explicit LuParts(const Tensor& lu)
      : steps(std::min(lu.shape(-2), lu.shape(-1))),
        square(top_left(lu, steps, steps)),
        l(tril(lu.narrow(-1, 0, steps), -1) + eye(lu.shape(-2), steps, lu.options())),
        u(triu(lu.narrow(-2, 0, steps))) {}

  SymInt steps;
  Tensor square;
  Tensor l;
  Tensor u;
};

// For a square matrix, F = L⁻¹ Pᵀ dA U⁻¹ is the sum of L⁻¹ dL, which is strictly lower, and dU U⁻¹, which is upper. In
// another shape, F is found from the square part, and the longer factor takes what remains.
Tensors lu_tangents(const Derivation& c) {
  const Tensor& lu = c.result();
  const auto [steps, square, l, u] = LuParts(lu);
  // A tangent rule sees only the differentiable results, so the pivots are found again.
  const Tensor change = with_rows_exchanged(c.grad(), lu_factor_ex(c.input(0).detach()).pivots, false);
  if (lu.shape(-2) <= lu.shape(-1)) {
    const Tensor half = solve_triangular(square, change, false, true, true);
    const Tensor lower = tril(solve_triangular(square, half.narrow(-1, 0, steps), true, false), -1);
    return {padded_like(times(l, lower), lu) + triu(half - times(lower, u))};
  }
  const Tensor half = solve_triangular(square, change, true, false);
  const Tensor upper = triu(solve_triangular(square, half.narrow(-2, 0, steps), false, true, true));
  return {padded_like(times(upper, u), lu) + tril(half - times(l, upper), -1)};
}

Tensor lu_pullback(const Derivation& c) {
  const Tensor& lu = c.result();
  const auto [steps, square, l, u] = LuParts(lu);
  const Tensor transposed = matrix_transpose(square);
  const Tensor for_l = tril(c.grad().narrow(-1, 0, steps), -1), for_u = triu(c.grad().narrow(-2, 0, steps));
  const Tensor difference = times(matrix_transpose(l), for_l) - times(for_u, matrix_transpose(u));
  const auto undo_l = [&](const Tensor& x) { return solve_triangular(transposed, x, true, true, true); };
  const auto undo_u = [&](const Tensor& x) { return solve_triangular(transposed, x, false, false); };
  const Tensor exchanged =
      lu.shape(-2) <= lu.shape(-1)
          ? undo_l(for_u + padded_like(undo_u(tril(difference, -1)), lu))
          : undo_u(for_l - padded_like(undo_l(triu(difference)), lu));
  return with_rows_exchanged(exchanged, c.result(1), true);
}

const Op lu_op =
    holomorphic_matrix_primitive("_lu_factor", "Tensor a")
        .shape([](const Tensor& a) {
          const SymInt steps = std::min(a.shape(-2), a.shape(-1));
          return TensorMetas{{a.shape().copy(), a.dtype()}, {batch_and(a, {steps}), DType::int32}, info_for(a)};
        })
        .kernel([](TensorList out, const Tensor& a) {
          kernels::lapack::lu_factor(AsBatch(a), AsBatch(out[0]), out[1].data<int32_t>(), out[2].data<int32_t>());
        })
        .differentiable_results(1)
        .pullback(0, reads(result(0), result(1)), lu_pullback)
        .tangents(lu_tangents)
        .axes([] { return "...__->...__,..._,..."; });

void check_pivots(std::string_view op, const Tensor& lu, const Tensor& pivots) {
  check(pivots.dtype() == DType::int32, "{}: the pivots must be int32, got {}", op, pivots.dtype());
  check(pivots.shape() == batch_and(lu, {std::min(lu.shape(-2), lu.shape(-1))}),
        "{}: pivots of shape {} do not belong to factors of shape {}", op, pivots.shape(), lu.shape());
}

Tensor permutation_matrices(const Tensor& lu, const Tensor& pivots) {
  check_pivots("lu_unpack", lu, pivots);
  const SymInt rows = lu.shape(-2);
  return eq(positions_for(lu, rows).unsqueeze(-1), pivot_order_op(pivots, rows).unsqueeze(-2)).to(lu.dtype());
}

Tensors pivoted_lu(const Tensor& a, bool pivot, bool check_errors) {
  check(pivot, "linalg.lu_factor: LU without pivoting is not implemented on the CPU");
  const PackedLu found = check_errors ? lu_factor(a) : lu_factor_ex(a);
  return {found.lu, found.pivots, found.info};
}

Tensors unpacked_lu(const Tensor& lu, const Tensor& pivots, bool wants_factors, bool wants_permutation) {
  const LuParts parts(checked_matrices("lu_unpack", lu));
  const auto nothing = [&] { return empty({0}, lu.options()); };
  return {wants_permutation ? permutation_matrices(lu, pivots) : nothing(), wants_factors ? parts.l : nothing(),
          wants_factors ? parts.u : nothing()};
}

const Op lu_composites[] = {
    composite("_linalg_lu_factor", "Tensor A, *, bool pivot=True",
              [](const Tensor& a, bool pivot) {
                const Tensors found = pivoted_lu(a, pivot, true);
                return Tensors{found[0], found[1]};
              })
        .result_names("LU pivots"),
    composite<pivoted_lu>("_linalg_lu_factor_ex", "Tensor A, *, bool pivot=True, bool check_errors=False")
        .result_names("LU pivots info"),
    composite("_linalg_lu", "Tensor A, *, bool pivot=True",
              [](const Tensor& a, bool pivot) {
                const Tensors found = pivoted_lu(a, pivot, false);
                return unpacked_lu(found[0], found[1], true, true);
              })
        .result_names("P L U"),
    composite<unpacked_lu>(
        "lu_unpack", "Tensor LU_data, Tensor LU_pivots, bool unpack_data=True, bool unpack_pivots=True")
        .result_names("P L U"),
    composite<lu_solve>(
        "_linalg_lu_solve", "Tensor LU, Tensor pivots, Tensor B, *, bool left=True, bool adjoint=False"),
    composite("lu_solve", "Tensor input, Tensor LU_data, Tensor LU_pivots",
              [](const Tensor& b, const Tensor& lu, const Tensor& pivots) { return lu_solve(lu, pivots, b); }),
};

}  // namespace

PackedLu lu_factor_ex(const Tensor& a) {
  const Tensors found = lu_op.results(checked_matrices("linalg.lu_factor", a));
  return {found[0], found[1], found[2]};
}

PackedLu lu_factor(const Tensor& a) {
  PackedLu found = lu_factor_ex(a);
  require_success(found.info, Attempt::lu_factor);
  return found;
}

LuFactors lu_unpack(const Tensor& lu, const Tensor& pivots) {
  const Tensors found = unpacked_lu(lu, pivots, true, true);
  return {found[0], found[1], found[2]};
}

LuFactors lu(const Tensor& a) {
  const PackedLu found = lu_factor_ex(a);
  return lu_unpack(found.lu, found.pivots);
}

Tensor lu_solve(const Tensor& lu, const Tensor& pivots, const Tensor& b, bool left, bool adjoint) {
  constexpr std::string_view kOp = "linalg.lu_solve";
  const Tensor factors = checked_square(kOp, lu), sides = checked_sides(kOp, factors, b, left);
  check_pivots(kOp, lu, pivots);
  if (!left) return pullback::adjoint(lu_solve(factors, pivots, pullback::adjoint(sides), true, !adjoint));
  if (adjoint) {
    const Tensor flipped = pullback::adjoint(factors);
    const Tensor exchanged = solve_triangular(flipped, solve_triangular(flipped, sides, false), true, true, true);
    return with_rows_exchanged(exchanged, pivots, true);
  }
  const Tensor exchanged = with_rows_exchanged(expand_batch(sides, common_batch(kOp, lu, b)), pivots, false);
  return solve_triangular(factors, solve_triangular(factors, exchanged, false, true, true), true);
}

}  // namespace pullback::linalg
