#include "pullback/ops/linalg/factor/ldl.h"

#include "pullback/ops/linalg/factor/failure.h"
#include "pullback/ops/linalg/factor/operands.h"

namespace pullback::linalg {
namespace {

using namespace detail;

template <class Result>
Result refuse_ldl_derivative(const Derivation& /*c*/) {
  fail<NotImplementedError>("linalg.ldl_factor and linalg.ldl_solve have no derivatives; use linalg.solve");
}

const Op ldl_op =
    matrix_primitive("_ldl_factor", "Tensor a, bool hermitian")
        .shape([](const Tensor& a) {
          return TensorMetas{{a.shape().copy(), a.dtype()}, {batch_and(a, {a.shape(-1)}), DType::int32}, info_for(a)};
        })
        .kernel([](TensorList out, const Tensor& a, bool hermitian) {
          kernels::lapack::ldl_factor(
              AsBatch(a), hermitian, AsBatch(out[0]), out[1].data<int32_t>(), out[2].data<int32_t>());
        })
        .differentiable_results(1)
        .pullback(0, reads(), refuse_ldl_derivative<Tensor>)
        .tangents(refuse_ldl_derivative<Tensors>)
        .axes([] { return "...__->...__,..._,..."; });

/// LAPACK trusts that each pivot names a row, and that negative ones come in pairs.
bool are_block_pivots(const Tensor& pivots) {
  const Tensor wide = packed(pivots, DType::int64);
  const int64_t n = wide.size(-1), count = wide.numel(), *const values = wide.data<int64_t>();
  for (int64_t i = 0; i < count; ++i) {
    if (values[i] == 0 || values[i] > n || values[i] < -n) return false;
    if (values[i] > 0) continue;
    ++i;
    if (i % n == 0 || values[i] != values[i - 1]) return false;
  }
  return true;
}

const Op solve_by_ldl_op =
    matrix_primitive("_solve_by_ldl", "Tensor ld, Tensor pivots, Tensor b, bool hermitian")
        .shape([](const Tensor&, const Tensor&, const Tensor& b) { return TensorMeta{b.shape().copy(), b.dtype()}; })
        .kernel([](const Tensor& out, const Tensor& ld, const Tensor& pivots, const Tensor& b, bool hermitian) {
          check(are_block_pivots(pivots), "linalg.ldl_solve: these pivots cannot have come from ldl_factor");
          kernels::lapack::ldl_solve(
              AsBatch(ld), packed(pivots, DType::int32).data<int32_t>(), hermitian, AsBatch(b), AsBatch(out));
        })
        .checks_values(1, [](const Tensor&, const Tensor& pivots) { return are_block_pivots(pivots); })
        .joint_pullback({0, 2}, reads(), refuse_ldl_derivative<Tensors>)
        .tangents(refuse_ldl_derivative<Tensors>)
        .axes([] { return "...__,..._,..._k->..._k"; });

const Op ldl_composites[] = {
    composite("_linalg_ldl_factor", "Tensor input, *, bool hermitian=False",
              [](const Tensor& a, bool hermitian) {
                const PackedLdl found = ldl_factor(a, hermitian);
                return Tensors{found.ld, found.pivots};
              })
        .result_names("LD pivots"),
    composite("_linalg_ldl_factor_ex", "Tensor input, *, bool hermitian=False, bool check_errors=False",
              [](const Tensor& a, bool hermitian, bool check_errors) {
                const PackedLdl found = (check_errors ? ldl_factor : ldl_factor_ex)(a, hermitian);
                return Tensors{found.ld, found.pivots, found.info};
              })
        .result_names("LD pivots info"),
    composite<ldl_solve>("_linalg_ldl_solve", "Tensor LD, Tensor pivots, Tensor B, *, bool hermitian=False"),
};

}  // namespace

PackedLdl ldl_factor_ex(const Tensor& a, bool hermitian) {
  const Tensors found = ldl_op.results(checked_square("linalg.ldl_factor", a), hermitian);
  return {found[0], found[1], found[2]};
}

PackedLdl ldl_factor(const Tensor& a, bool hermitian) {
  PackedLdl found = ldl_factor_ex(a, hermitian);
  require_success(found.info, Attempt::ldl_factor);
  return found;
}

Tensor ldl_solve(const Tensor& ld, const Tensor& pivots, const Tensor& b, bool hermitian) {
  constexpr std::string_view kOp = "linalg.ldl_solve";
  const Tensor factors = checked_square(kOp, ld);
  check(!pivots.is_inexact() && pivots.dtype() != DType::boolean, "{}: the pivots must be integers, got {}", kOp,
        pivots.dtype());
  check(pivots.shape() == ld.shape().first(ld.dim() - 1), "{}: pivots of shape {} do not belong to factors of shape {}",
        kOp, pivots.shape(), ld.shape());
  return solve_broadcasting(kOp, ld, checked_sides(kOp, factors, b), true, [&](ShapeRef batch, const Tensor& sides) {
    return solve_by_ldl_op(expand_batch(factors, batch), expand_batch(pivots, batch, 1), sides, hermitian);
  });
}

}  // namespace pullback::linalg
