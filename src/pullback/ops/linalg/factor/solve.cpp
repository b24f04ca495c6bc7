// The primitives here take a matrix and its LU factors. Their kernels read only the factors, and their derivatives are
// with respect to the matrix alone, so no rule goes through the factorisation.
#include "pullback/ops/linalg/factor/solve.h"

#include "pullback/ops/linalg/factor/failure.h"
#include "pullback/ops/linalg/factor/lu.h"
#include "pullback/ops/linalg/factor/operands.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/sym/shape_math.h"

namespace pullback::linalg {
namespace {

using namespace detail;

#define PULLBACK_FACTORED "Tensor a, Tensor lu, Tensor pivots"

const Op solve_by_lu_op =
    holomorphic_matrix_primitive("_solve_by_lu", PULLBACK_FACTORED ", Tensor b, bool transposed")
        .shape([](const Tensor&, const Tensor&, const Tensor&, const Tensor& b) {
          return TensorMeta{b.shape().copy(), b.dtype()};
        })
        .kernel([](const Tensor& out, const Tensor&, const Tensor& lu, const Tensor& pivots, const Tensor& b,
                   bool transposed) {
          kernels::lapack::lu_solve(AsBatch(lu), packed(pivots).data<int32_t>(), transposed, AsBatch(b), AsBatch(out));
        })
        .joint_pullback(
            {0, 3}, reads(0, 1, 2, result()),
            [](const Derivation& c) -> Tensors {
              const bool transposed = c.arg<bool>(4);
              const Tensor for_b = solve_by_lu_op(c.input(0), c.input(1), c.input(2), c.grad(), !transposed);
              if (!c.wants(0)) return {Tensor(), for_b};
              const Tensor x = -c.result();
              return {transposed ? times(x, matrix_transpose(for_b)) : times(for_b, matrix_transpose(x)), for_b};
            })
        .preserves(0)
        .tangents([](const Derivation& c) -> Tensors {
          const bool transposed = c.arg<bool>(4);
          Tensor sides = c.grads()[3];
          if (const Tensor& change = c.grads()[0]; change.defined())
            sides = plus_tangent(sides, -times(transposed ? matrix_transpose(change) : change, c.result()));
          return {solve_by_lu_op(c.input(0), c.input(1), c.input(2), sides, transposed)};
        })
        .axes([] { return "...__,...__,..._,..._k->..._k"; });

/// a⁻¹ b or a⁻ᵀ b, for the matrix that a rule's op was called with.
Tensor solved(const Derivation& c, const Tensor& b, bool transposed = false) {
  return solve_by_lu_op(c.input(0), c.input(1), c.input(2), b, transposed);
}

Tensor per_matrix(const Tensor& numbers) { return numbers.unsqueeze(-1).unsqueeze(-1); }

/// The determinant's Hessian is symmetric, so this is both the pullback and the tangent rule of the cofactors.
Tensor change_of_cofactors(const Derivation& c) {
  const Tensor relative = solved(c, c.grad());
  return per_matrix(main_diagonal(relative).sum(-1)) * c.result() - times(c.result(), matrix_transpose(relative));
}

const Op cofactors_op =
    holomorphic_matrix_primitive("_cofactors_by_lu", PULLBACK_FACTORED)
        .shape([](const Tensor& a) { return TensorMeta{a.shape().copy(), a.dtype()}; })
        .kernel([](const Tensor& out, const Tensor&, const Tensor& lu, const Tensor& pivots) {
          kernels::lapack::cofactors(AsBatch(lu), packed(pivots).data<int32_t>(), AsBatch(out));
        })
        .pullback(0, reads(0, 1, 2, result()), change_of_cofactors)
        .tangents([](const Derivation& c) -> Tensors { return {change_of_cofactors(c)}; })
        .axes([] { return "...__,...__,..._->...__"; });

const Op det_op =
    holomorphic_matrix_primitive("_det_by_lu", PULLBACK_FACTORED)
        .shape([](const Tensor& a) { return TensorMeta{batch_of(a).copy(), a.dtype()}; })
        .kernel([](const Tensor& out, const Tensor&, const Tensor& lu, const Tensor& pivots) {
          kernels::lapack::det(AsBatch(lu), packed(pivots).data<int32_t>(), out.data_ptr());
        })
        .pullback(
            0, reads(0, 1, 2),
            [](const Derivation& c) { return per_matrix(c.grad()) * cofactors_op(c.input(0), c.input(1), c.input(2)); })
        .tangents([](const Derivation& c) -> Tensors {
          return {(c.grad() * cofactors_op(c.input(0), c.input(1), c.input(2))).sum({-2, -1})};
        })
        .axes([] { return "...__,...__,..._->..."; });

// The logarithm of the determinant changes by tr(a⁻¹ da), whose imaginary part turns the sign.
const Op slogdet_op =
    matrix_primitive("_slogdet_by_lu", PULLBACK_FACTORED)
        .shape([](const Tensor& a) {
          return TensorMetas{{batch_of(a).copy(), a.dtype()}, {batch_of(a).copy(), real_dtype(a.dtype())}};
        })
        .kernel([](TensorList out, const Tensor&, const Tensor& lu, const Tensor& pivots) {
          kernels::lapack::slogdet(AsBatch(lu), packed(pivots).data<int32_t>(), out[0].data_ptr(), out[1].data_ptr());
        })
        .pullback(0, reads(0, 1, 2, result(0)),
                  [](const Derivation& c) {
                    Tensor scale = c.grads()[1];
                    if (c.result().is_complex()) scale = scale + imaginary_part(conj(c.result()) * c.grads()[0]);
                    return per_matrix(scale) * conj(solved(c, identities_like(c.input(0)), true));
                  })
        .tangents([](const Derivation& c) -> Tensors {
          const Tensor trace = main_diagonal(solved(c, c.grad())).sum(-1);
          return {trace.is_complex() ? imaginary_part(trace) * c.result() : zeros_like(trace), real(trace)};
        })
        .axes([] { return "...__,...__,..._->..."; });

template <Attempt attempt>
Solution checked_if(bool wanted, Solution solution) {
  if (wanted) require_success(solution.info, attempt);
  return solution;
}

const Op solve_composites[] = {
    composite<solve>("_linalg_solve", "Tensor A, Tensor B, *, bool left=True"),
    composite("_linalg_solve_ex", "Tensor A, Tensor B, *, bool left=True, bool check_errors=False",
              [](const Tensor& a, const Tensor& b, bool left, bool check_errors) {
                return checked_if<Attempt::solve>(check_errors, solve_ex(a, b, left));
              })
        .result_names("result info"),
    composite<inv>("_linalg_inv", "Tensor A"),
    composite("_linalg_inv_ex", "Tensor A, *, bool check_errors=False",
              [](const Tensor& a, bool check_errors) { return checked_if<Attempt::inv>(check_errors, inv_ex(a)); })
        .result_names("inverse info"),
    composite<det>("_linalg_det", "Tensor A"),
    composite<slogdet>("_linalg_slogdet", "Tensor A").result_names("sign logabsdet"),
    composite<tensorinv>("_linalg_tensorinv", "Tensor input, int ind=2"),
    composite<tensorsolve>("_linalg_tensorsolve", "Tensor input, Tensor other, int[]? dims=None"),
    composite<inv>("inverse", "Tensor input"),
    composite<det>("det", "Tensor input"),
    composite<logdet>("logdet", "Tensor input"),
    composite<slogdet>("slogdet", "Tensor input").result_names("sign logabsdet"),
};

}  // namespace

Solution solve_ex(const Tensor& a, const Tensor& b, bool left) {
  constexpr std::string_view kOp = "linalg.solve";
  const Tensor matrices = checked_square(kOp, a);
  const bool is_vector = holds_vectors(a, b);
  check(left || !is_vector, "{}: with left=False, B of shape {} must hold matrices; unsqueeze it", kOp, b.shape());
  const Tensor given = checked_sides(kOp, matrices, is_vector ? b.unsqueeze(-1) : b, left);
  const PackedLu factors = lu_factor_ex(matrices.detach());
  const Tensor x = solve_broadcasting(
      kOp, a, left ? given : matrix_transpose(given), true, [&](ShapeRef batch, const Tensor& sides) {
        return solve_by_lu_op(expand_batch(matrices, batch), expand_batch(factors.lu, batch),
                              expand_batch(factors.pivots, batch, 1), sides, !left);
      });
  if (is_vector) return {x.squeeze(-1), factors.info};
  return {left ? x : matrix_transpose(x), factors.info};
}

Tensor solve(const Tensor& a, const Tensor& b, bool left) {
  return checked_if<Attempt::solve>(true, solve_ex(a, b, left)).result;
}

Solution inv_ex(const Tensor& a) {
  const Tensor matrices = checked_square("linalg.inv", a);
  const auto [lu, pivots, info] = lu_factor_ex(matrices.detach());
  return {solve_by_lu_op(matrices, lu, pivots, identities_like(matrices), false), info};
}

Tensor inv(const Tensor& a) { return checked_if<Attempt::inv>(true, inv_ex(a)).result; }

Tensor det(const Tensor& a) {
  const Tensor matrices = checked_square("linalg.det", a);
  const PackedLu factors = lu_factor_ex(matrices.detach());
  return det_op(matrices, factors.lu, factors.pivots);
}

SignAndLogarithm slogdet(const Tensor& a) {
  const Tensor matrices = checked_square("linalg.slogdet", a);
  const PackedLu factors = lu_factor_ex(matrices.detach());
  const Tensors found = slogdet_op.results(matrices, factors.lu, factors.pivots);
  return {found[0], found[1]};
}

Tensor logdet(const Tensor& a) {
  const auto [sign, logarithm] = slogdet(a);
  return log(sign.is_complex() ? sign : sign.detach()) + logarithm;
}

Tensor tensorinv(const Tensor& a, int64_t split) {
  check(split > 0 && split <= a.dim(), "linalg.tensorinv: ind must be from 1 to {}, got {}", a.dim(), split);
  const ShapeRef rows = a.shape().first(split);
  Shape shape(a.shape().begin() + split, a.shape().end());
  const SymInt size = element_count(shape);
  check(element_count(rows) == size,
        "linalg.tensorinv: the sizes of shape {} before and from {} must have equal products", a.shape(), split);
  shape.append(rows.begin(), rows.end());
  return inv(a.reshape({size, size})).reshape(shape);
}

Tensor tensorsolve(const Tensor& a, const Tensor& b, IntList moved) {
  Ints last;
  for (int64_t axis = -std::ssize(moved); axis < 0; ++axis) last.push_back(axis);
  const Tensor arranged = moved.empty() ? a : movedim(a, moved, last);
  const Shape shape(arranged.shape().begin() + std::min(a.dim(), b.dim()), arranged.shape().end());
  const SymInt size = element_count(shape);
  check(b.sym_numel() == size && a.sym_numel() == size * size,
        "linalg.tensorsolve: shapes {} and {} do not make a square system", arranged.shape(), b.shape());
  return solve(arranged.reshape({size, size}), b.reshape({size})).reshape(shape);
}

}  // namespace pullback::linalg
