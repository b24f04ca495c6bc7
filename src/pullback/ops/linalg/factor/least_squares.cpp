// The derivatives are those of Golub and Pereyra, "The differentiation of pseudo-inverses and nonlinear least squares
// problems whose variables separate" (1973). Unlike those of the singular vectors, they allow repeated values.
#include "pullback/ops/linalg/factor/least_squares.h"

#include <cctype>

#include "pullback/ops/creation/copy.h"
#include "pullback/ops/linalg/factor/eigen.h"
#include "pullback/ops/linalg/factor/failure.h"
#include "pullback/ops/linalg/factor/operands.h"
#include "pullback/ops/linalg/factor/svd.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/min_max.h"
#include "pullback/ops/reduce/sum.h"

namespace pullback::linalg {
namespace {

using namespace detail;
using kernels::lapack::Driver;

double default_relative_cutoff(const Tensor& a) {
  const double epsilon =
      real_dtype(a.dtype()) == DType::float32
          ? std::numeric_limits<float>::epsilon()
          : std::numeric_limits<double>::epsilon();
  return epsilon * static_cast<double>(std::max(a.size(-2), a.size(-1)));
}

/// Which of the singular values of `a` count.
Tensor above_cutoff(const Tensor& a, const Tensor& values, const Cutoff& cutoff) {
  const auto per_value = [&](const Tensor& given, double otherwise) {
    if (!given.defined()) return full({1}, otherwise, {DType::float64, a.device()});
    check(!given.is_complex(), "linalg: a tolerance must be real, got {}", given.dtype());
    return to(given.detach(), {DType::float64, a.device()}).unsqueeze(-1);
  };
  const Tensor absolute = per_value(cutoff.absolute, 0);
  Tensor relative = per_value(cutoff.relative, default_relative_cutoff(a));
  if (!cutoff.relative.defined()) relative = where(gt(absolute, 0), 0, relative);
  if (values.shape(-1) == 0) return gt(values, absolute);
  return gt(values, maximum(absolute, relative * amax(values, -1, true)));
}

/// The change of the pseudoinverse `p` of `a`.
Tensor change_of_pinv(const Tensor& a, const Tensor& p, const Tensor& change) {
  // Only square matrices of the shorter side are formed.
  if (a.shape(-2) < a.shape(-1)) return adjoint(change_of_pinv(adjoint(a), adjoint(p), adjoint(change)));
  const Tensor relative = times(p, change), flipped = adjoint(change);
  const Tensor from_rows = times(adjoint(relative), p);
  const Tensor from_columns = times(times(p, adjoint(p)), flipped - times(adjoint(relative), adjoint(a)));
  return from_columns + from_rows - times(adjoint(times(p, a)), from_rows) - times(relative, p);
}

// The result is a copy of `p`, with the derivatives of the pseudoinverse of `a`.
const Op pinv_op =
    matrix_primitive("_as_pseudoinverse", "Tensor a, Tensor p")
        .shape([](const Tensor&, const Tensor& p) { return TensorMeta{p.shape().copy(), p.dtype()}; })
        .kernel([](const Tensor& out, const Tensor&, const Tensor& p) { copy_elements(out, p); })
        .pullback(
            0, reads(0, result()),
            [](const Derivation& c) { return change_of_pinv(adjoint(c.input(0)), adjoint(c.result()), c.grad()); })
        .tangents([](const Derivation& c) -> Tensors { return {change_of_pinv(c.input(0), c.result(), c.grad())}; })
        .axes([] { return "...__->...__"; });

/// The pseudoinverse by which the rules of `_least_squares` stand in for its driver.
Tensor pinv_of_operand(const Derivation& c) {
  const double rcond = c.arg<Driver>(2) == Driver::gels ? 0 : c.arg<double>(3);
  return pinv(c.input(0), {.relative = full({}, rcond, {.dtype = DType::float64})});
}

const Op lstsq_op =
    matrix_primitive("_least_squares", "Tensor a, Tensor b, int driver, float rcond")
        .shape([](const Tensor& a, const Tensor& b) {
          return TensorMetas{
              {batch_and(a, {a.shape(-1), b.shape(-1)}), a.dtype()},
              {batch_of(a).copy(), DType::int64},
              {batch_and(a, {std::min(a.shape(-2), a.shape(-1))}), real_dtype(a.dtype())},
              info_for(a)};
        })
        .kernel([](TensorList out, const Tensor& a, const Tensor& b, Driver driver, double rcond) {
          kernels::lapack::lstsq(AsBatch(a), AsBatch(b), driver, rcond, AsBatch(out[0]), out[1].data<int64_t>(),
                                 out[2].data_ptr(), out[3].data<int32_t>());
        })
        .differentiable_results(1)
        .joint_pullback({0, 1}, reads(0, 1, result()),
                        [](const Derivation& c) -> Tensors {
                          const Tensor &a = c.input(0), &x = c.result(), p = pinv_of_operand(c);
                          const Tensor for_b = times(adjoint(p), c.grad());
                          if (!c.wants(0)) return {Tensor(), for_b};
                          const Tensor residual = c.input(1) - times(a, x);
                          const Tensor in_null_space = c.grad() - times(p, times(a, c.grad()));
                          return {times(residual, adjoint(times(p, for_b))) - times(for_b, adjoint(x)) +
                                      times(adjoint(p), x, adjoint(in_null_space)),
                                  for_b};
                        })
        .tangents([](const Derivation& c) -> Tensors {
          const Tensor p = pinv_of_operand(c), &of_a = c.grads()[0], &of_b = c.grads()[1];
          return {plus_tangent(of_a.defined() ? times(change_of_pinv(c.input(0), p, of_a), c.input(1)) : Tensor(),
                               of_b.defined() ? times(p, of_b) : Tensor())};
        })
        .axes([] { return "...__->...__,...,..._,..."; });

Driver driver_named(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>({"gels", "gelsy", "gelsd", "gelss"});
  const auto* found = std::ranges::find_if(kNames, [&](std::string_view known) {
    return std::ranges::equal(name, known, {}, [](unsigned char letter) { return std::tolower(letter); });
  });
  check(found != kNames.end(), "linalg.lstsq: the driver must be gels, gelsy, gelsd or gelss, got '{}'", name);
  return static_cast<Driver>(found - kNames.begin());
}

/// A number given for an `Operand` is not an ordinary tensor, so it is made one.
Tensor tolerance_from(const Tensor& operand) {
  const std::optional<Scalar> number = operand.defined() ? number_in(operand) : std::nullopt;
  return number ? full({}, *number, {.dtype = DType::float64}) : operand;
}

template <auto function>
Tensor with_tolerances(const Tensor& a, const Tensor& absolute, const Tensor& relative, bool hermitian) {
  return function(a, {tolerance_from(absolute), tolerance_from(relative)}, hermitian);
}

#define PULLBACK_TOLERANCES "Tensor input, *, Operand? atol=None, Operand? rtol=None, bool hermitian=False"

const Op least_squares_composites[] = {
    composite<with_tolerances<matrix_rank>>("_linalg_matrix_rank", PULLBACK_TOLERANCES),
    composite("_linalg_matrix_rank", "Tensor input, Operand tol, bool hermitian=False",
              [](const Tensor& a, const Tensor& tol, bool hermitian) {
                return with_tolerances<matrix_rank>(a, tol, *Operand(0.0), hermitian);
              }),
    composite<with_tolerances<pinv>>("_linalg_pinv", PULLBACK_TOLERANCES),
    composite("_linalg_pinv", "Tensor input, Operand rcond, bool hermitian=False",
              [](const Tensor& a, const Tensor& rcond, bool hermitian) {
                return with_tolerances<pinv>(a, {}, rcond, hermitian);
              }),
    composite("pinverse", "Tensor input, float rcond=1e-15",
              [](const Tensor& a, double rcond) { return with_tolerances<pinv>(a, {}, *Operand(rcond), false); }),
    composite(
        "_linalg_lstsq", "Tensor input, Tensor b, float? rcond=None, *, str? driver=None",
        [](const Tensor& a, const Tensor& b, std::optional<double> rcond, std::optional<std::string_view> driver) {
          const auto [solution, residuals, rank, values] = lstsq(a, b, rcond, driver.value_or("gelsy"));
          return Tensors{solution, residuals, rank, values};
        })
        .result_names("solution residuals rank singular_values"),
};

}  // namespace

Tensor matrix_rank(const Tensor& a, const Cutoff& cutoff, bool hermitian) {
  const Tensor matrices = (hermitian ? checked_square : checked_matrices)("linalg.matrix_rank", a).detach();
  return sum(above_cutoff(matrices, hermitian ? abs(eigvalsh(matrices)) : svdvals(matrices), cutoff), -1);
}

Tensor pinv(const Tensor& a, const Cutoff& cutoff, bool hermitian) {
  const Tensor matrices = (hermitian ? checked_square : checked_matrices)("linalg.pinv", a);
  if (matrices.sym_numel() == 0) return matrix_transpose(matrices).clone();
  const auto inverted = [&](const Tensor& u, const Tensor& values, const Tensor& v) {
    const Tensor scales = where(above_cutoff(matrices, abs(values), cutoff), reciprocal(values), 0);
    const Tensor p = times(v * scales.unsqueeze(-2), adjoint(u));
    return pinv_op(expand_batch(matrices, batch_of(p)), p);
  };
  if (hermitian) {
    const auto [values, vectors] = eigh(matrices.detach());
    return inverted(vectors, values, vectors);
  }
  const auto [u, s, vh] = svd(matrices.detach(), false);
  return inverted(u, s, adjoint(vh));
}

LeastSquares lstsq(const Tensor& a, const Tensor& b, std::optional<double> rcond, std::string_view driver) {
  constexpr std::string_view kOp = "linalg.lstsq";
  const Driver chosen = driver_named(driver);
  const Tensor given = checked_matrices(kOp, a);
  check(b.dim() == a.dim() || b.dim() == a.dim() - 1,
        "{}: B must have as many dimensions as A or one fewer, got {} and {}", kOp, a.shape(), b.shape());
  const bool is_vector = holds_vectors(a, b);
  const Tensor sides = checked_sides(kOp, given, is_vector ? b.unsqueeze(-1) : b);
  const Shape batch = common_batch(kOp, given, sides);
  const Tensor matrices = expand_batch(given, batch);
  const Tensors found = lstsq_op.results(
      matrices, expand_batch(sides, batch), static_cast<int64_t>(chosen),
      rcond.value_or(default_relative_cutoff(given)));
  require_success(found[3], Attempt::lstsq);

  const Tensor &x = found[0], &rank = found[1], &values = found[2];
  const bool by_svd = chosen == Driver::gelsd || chosen == Driver::gelss;
  const bool has_residuals =
      a.shape(-2) > a.shape(-1) && (chosen == Driver::gels || (by_svd && all(eq(rank, a.shape(-1))).item<bool>()));
  const auto nothing_like = [](const Tensor& result) { return empty({0}, result.options()); };
  // Even the empty residuals have a history, so a loss may always use them.
  const Tensor residuals =
      has_residuals ? square(abs(times(matrices, x) - sides)).sum(-2) : abs(x.flatten().narrow(0, 0, 0));
  return {is_vector ? x.squeeze(-1) : x, residuals, chosen == Driver::gels ? nothing_like(rank) : rank,
          by_svd ? values : nothing_like(values)};
}

}  // namespace pullback::linalg
