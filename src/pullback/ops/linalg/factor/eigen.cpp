// The rules follow Giles, "An extended collection of matrix derivative results for forward and reverse mode
// algorithmic differentiation" (2008), and for vectors of unit length Boeddeker and others, "On the computation of
// complex-valued gradients with application to statistically optimum beamforming" (2017).
//
// Each primitive can leave out the vectors, and its rules then compute them.
#include "pullback/ops/linalg/factor/eigen.h"

#include "pullback/ops/linalg/factor/failure.h"
#include "pullback/ops/linalg/factor/operands.h"
#include "pullback/ops/linalg/factor/solve.h"
#include "pullback/ops/pointwise/where.h"

namespace pullback::linalg {
namespace {

using namespace detail;

TensorMetas eigenpair_metas(const Tensor& a, bool with_vectors, DType of_values, DType of_vectors) {
  const SymInt n = a.shape(-1);
  return {{batch_and(a, {n}), of_values}, {batch_and(a, {n, with_vectors ? n : 0}), of_vectors}, info_for(a)};
}

/// `matrices` divided by `gaps`, with `diagonal` on the diagonal, where the gaps are zero.
Tensor over_gaps(const Tensor& matrices, const Tensor& gaps, const Operand& diagonal) {
  const Tensor mask = diagonal_mask(matrices);
  return where(mask, diagonal, zero_safe_quotient(matrices, gaps + mask));
}

const Op eigh_op =
    matrix_primitive("_hermitian_eigenpairs", "Tensor a, bool with_vectors, bool upper")
        .shape([](const Tensor& a, bool with_vectors) {
          return eigenpair_metas(a, with_vectors, real_dtype(a.dtype()), a.dtype());
        })
        .kernel([](TensorList out, const Tensor& a, bool, bool upper) {
          kernels::lapack::eigh(AsBatch(a), upper, out[0].data_ptr(), AsBatch(out[1]), out[2].data<int32_t>());
        })
        .differentiable_results(2)
        .pullback(0, reads(0, result(0), result(1)),
                  [](const Derivation& c) {
                    const Tensor for_values = c.grad().unsqueeze(-2);
                    if (!c.arg<bool>(1)) {
                      const Tensor v = eigh(c.input(0), c.arg<bool>(2)).vectors;
                      return times(v * for_values, adjoint(v));
                    }
                    const Tensor &v = c.result(1), inverse = adjoint(v), projected = times(inverse, c.grads()[1]);
                    if (v.is_complex()) require_no_phase_gradient(main_diagonal(projected));
                    const Tensor gaps = gaps_between(c.result(0) * 2);
                    return times(v, over_gaps(projected - adjoint(projected), gaps, for_values), inverse);
                  })
        .preserves(0)
        .tangents([](const Derivation& c) -> Tensors {
          const Tensor v = c.arg<bool>(1) ? c.result(1) : eigh(c.input(0), c.arg<bool>(2)).vectors;
          const Tensor projected = times(adjoint(v), c.grad(), v);
          return {
              real(main_diagonal(projected)).clone(),
              c.arg<bool>(1) ? times(v, over_gaps(projected, gaps_between(c.result(0)), 0)) : zeros_like(c.result(1))};
        })
        .axes([] { return "...__->..._,...__,..."; });

/// Removes from each column of `change` what would lengthen that column of `v`.
Tensor keeping_lengths(const Tensor& v, const Tensor& change) {
  return change - v * real(conj(v) * change).sum(-2, true);
}

const Op eig_op =
    matrix_primitive("_eigenpairs", "Tensor a, bool with_vectors")
        .shape([](const Tensor& a, bool with_vectors) {
          return eigenpair_metas(a, with_vectors, complex_dtype(a.dtype()), complex_dtype(a.dtype()));
        })
        .kernel([](TensorList out, const Tensor& a) {
          kernels::lapack::eig(AsBatch(a), out[0].data_ptr(), AsBatch(out[1]), out[2].data<int32_t>());
        })
        .differentiable_results(2)
        .pullback(0, reads(0, result(0), result(1)),
                  [](const Derivation& c) {
                    const Tensor v = c.arg<bool>(1) ? c.result(1) : eig(c.input(0)).vectors, flipped = adjoint(v);
                    Tensor sides;
                    if (c.arg<bool>(1)) {
                      const Tensor projected = times(flipped, keeping_lengths(v, c.grads()[1]));
                      require_no_phase_gradient((conj(v) * c.grads()[1]).sum(-2));
                      sides =
                          times(over_gaps(projected, conj(gaps_between(c.result(0))), c.grad().unsqueeze(-2)), flipped);
                    } else {
                      sides = c.grad().unsqueeze(-1) * flipped;
                    }
                    const Tensor gradient = solve_ex(flipped, sides).result;
                    return c.input(0).is_complex() ? gradient : real(gradient);
                  })
        .preserves(0)
        .tangents([](const Derivation& c) -> Tensors {
          const Tensor v = c.arg<bool>(1) ? c.result(1) : eig(c.input(0)).vectors;
          const Tensor projected = solve_ex(v, times(c.grad().to(v.dtype()), v)).result;
          return {main_diagonal(projected).clone(),
                  c.arg<bool>(1) ? keeping_lengths(v, times(v, over_gaps(projected, gaps_between(c.result(0)), 0)))
                                 : zeros_like(c.result(1))};
        })
        .axes([] { return "...__->..._,...__,..."; });

Eigenpairs hermitian_eigenpairs(const Tensor& a, bool with_vectors, bool upper) {
  const Tensors found = eigh_op.results(checked_square("linalg.eigh", a), with_vectors, upper);
  require_success(found[2], Attempt::eigh);
  return {found[0], found[1]};
}

Eigenpairs general_eigenpairs(const Tensor& a, bool with_vectors) {
  const Tensors found = eig_op.results(checked_square("linalg.eig", a), with_vectors);
  require_success(found[2], Attempt::eig);
  return {found[0], found[1]};
}

template <auto function>
auto with_named_triangle(const Tensor& a, std::string_view name) {
  const bool upper = name == "U" || name == "u";
  check(upper || name == "L" || name == "l", "linalg.eigh: UPLO must be 'L' or 'U', got '{}'", name);
  return function(a, upper);
}

const Op eigen_composites[] = {
    composite<with_named_triangle<eigh>>("_linalg_eigh", "Tensor input, str UPLO='L'")
        .result_names("eigenvalues eigenvectors"),
    composite<with_named_triangle<eigvalsh>>("_linalg_eigvalsh", "Tensor input, str UPLO='L'"),
    composite<eig>("_linalg_eig", "Tensor input").result_names("eigenvalues eigenvectors"),
    composite<eigvals>("_linalg_eigvals", "Tensor input"),
};

}  // namespace

Eigenpairs eigh(const Tensor& a, bool upper) { return hermitian_eigenpairs(a, true, upper); }
Tensor eigvalsh(const Tensor& a, bool upper) { return hermitian_eigenpairs(a, is_recorded(a), upper).values; }

Eigenpairs eig(const Tensor& a) { return general_eigenpairs(a, true); }
Tensor eigvals(const Tensor& a) { return general_eigenpairs(a, is_recorded(a)).values; }

}  // namespace pullback::linalg
