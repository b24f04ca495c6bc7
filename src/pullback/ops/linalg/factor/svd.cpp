// The rules follow Townsend, "Differentiating the singular value decomposition" (2016), and Wan and Zhang, "Automatic
// differentiation for complex valued SVD" (2019).
#include "pullback/ops/linalg/factor/svd.h"

#include "pullback/ops/linalg/factor/failure.h"
#include "pullback/ops/linalg/factor/operands.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/shape/pad.h"

namespace pullback::linalg {
namespace {

using namespace detail;

/// How many singular vectors the primitive finds. Without any, its rules compute them. Exported programs store these
/// numbers.
enum class Vectors : uint8_t { none, thin, full };

/// The factors that have derivatives, with the values as a row.
struct ThinFactors {
  explicit ThinFactors(const Derivation& c) : count(c.result(1).shape(-1)) {
    const SingularFactors found =
        c.arg<Vectors>(1) == Vectors::none
            ? svd(c.input(0), false)
            : SingularFactors{c.result(0), c.result(1), c.result(2)};
    u = found.u.narrow(-1, 0, count);
    s = found.s.unsqueeze(-2);
    vh = found.vh.narrow(-2, 0, count);
  }

  /// Element (i, j) is s[j]² - s[i]², but 1 on the diagonal.
  Tensor gaps() const { return (s - matrix_transpose(s)) * (s + matrix_transpose(s)) + diagonal_mask(s); }

  SymInt count;
  Tensor u;
  Tensor s;
  Tensor vh;
};

Tensor svd_pullback(const Derivation& c) {
  const ThinFactors thin(c);
  const auto& [k, u, s, vh] = thin;
  Tensor on_diagonal = c.grads()[1].unsqueeze(-2);
  if (c.arg<Vectors>(1) == Vectors::none) return times(u * on_diagonal, vh);

  const Tensor for_u = c.grads()[0].narrow(-1, 0, k), for_vh = c.grads()[2].narrow(-2, 0, k);
  const Tensor left = times(adjoint(u), for_u), right = times(for_vh, adjoint(vh)), s_column = matrix_transpose(s);
  if (u.is_complex()) {
    require_no_phase_gradient(main_diagonal(left) + conj(main_diagonal(right)));
    on_diagonal = on_diagonal + zero_safe_quotient(imaginary_part(main_diagonal(left + right)).unsqueeze(-2), s * 2);
  }
  const Tensor mixed = (left - adjoint(left)) * s + s_column * (adjoint(right) - right);
  const Tensor middle = where(diagonal_mask(s), on_diagonal, zero_safe_quotient(mixed, thin.gaps()));
  // The vectors on the longer side can also leave the space that they span.
  if (u.shape(-2) > k) return times(times(u, middle) + zero_safe_quotient(for_u - times(u, left), s), vh);
  if (vh.shape(-1) > k) return times(u, times(middle, vh) + zero_safe_quotient(for_vh - times(right, vh), s_column));
  return times(u, middle, vh);
}

Tensors svd_tangents(const Derivation& c) {
  const ThinFactors thin(c);
  const auto& [k, u, s, vh] = thin;
  const Tensor along_v = times(c.grad(), adjoint(vh)), projected = times(adjoint(u), along_v);
  const Tensor of_s = real(main_diagonal(projected)).clone();
  if (c.arg<Vectors>(1) == Vectors::none) return {zeros_like(c.result(0)), of_s, zeros_like(c.result(2))};

  const Tensor s_column = matrix_transpose(s), gaps = thin.gaps();
  // The two sides share a change of phase equally.
  const Tensor phases =
      u.is_complex() ? zero_safe_quotient(imaginary_part(main_diagonal(projected)).unsqueeze(-2), s * 2)
                     : zeros_like(s);
  const auto rotation = [&](const Tensor& half) {
    return where(diagonal_mask(half), phases, zero_safe_quotient(half + adjoint(half), gaps));
  };
  Tensor of_u = times(u, rotation(projected * s)), of_vh = times(rotation(-s_column * projected), vh);
  if (u.shape(-2) > k) of_u = of_u + zero_safe_quotient(along_v - times(u, projected), s);
  if (vh.shape(-1) > k)
    of_vh = of_vh + zero_safe_quotient(times(adjoint(u), c.grad()) - times(projected, vh), s_column);
  return {constant_pad(of_u, {0, c.result(0).shape(-1) - k}), of_s,
          constant_pad(of_vh, {0, 0, 0, c.result(2).shape(-2) - k})};
}

const Op svd_op =
    matrix_primitive("_singular_factors", "Tensor a, int vectors")
        .shape([](const Tensor& a, Vectors vectors) {
          const SymInt m = a.shape(-2), n = a.shape(-1), k = std::min(m, n), fewest = vectors == Vectors::none ? 0 : k;
          return TensorMetas{
              {batch_and(a, {m, vectors == Vectors::full ? m : fewest}), a.dtype()},
              {batch_and(a, {k}), real_dtype(a.dtype())},
              {batch_and(a, {vectors == Vectors::full ? n : fewest, n}), a.dtype()},
              info_for(a)};
        })
        .kernel([](TensorList out, const Tensor& a) {
          kernels::lapack::svd(AsBatch(a), AsBatch(out[0]), out[1].data_ptr(), AsBatch(out[2]), out[3].data<int32_t>());
        })
        .differentiable_results(3)
        .pullback(0, reads(0, result(0), result(1), result(2)), svd_pullback)
        .preserves(0)
        .tangents(svd_tangents)
        .axes([] { return "...__->...__,..._,...__,..."; });

SingularFactors singular_factors(const Tensor& a, Vectors vectors) {
  const Tensors found = svd_op.results(checked_matrices("linalg.svd", a), static_cast<int64_t>(vectors));
  require_success(found[3], Attempt::svd);
  return {found[0], found[1], found[2]};
}

void check_no_svd_driver(std::string_view driver) {
  check(driver.empty(), "linalg.svd: driver='{}' is only for CUDA; leave it out", driver);
}

/// It gives V itself, and without `with_vectors`, square matrices of zeros.
Tensors older_svd(const Tensor& a, bool thin, bool with_vectors) {
  if (with_vectors) {
    const auto [u, s, vh] = svd(a, !thin);
    return {u, s, adjoint(vh)};
  }
  const Tensor s = svdvals(a);
  const auto square_zeros = [&](SymInt size) { return new_zeros(a, batch_and(a, {size, size})); };
  return {square_zeros(a.shape(-2)), s, square_zeros(a.shape(-1))};
}

const Op svd_composites[] = {
    composite("_linalg_svd", "Tensor A, bool full_matrices=True, *, str? driver=None",
              [](const Tensor& a, bool full_matrices, std::string_view driver) {
                check_no_svd_driver(driver);
                const auto [u, s, vh] = svd(a, full_matrices);
                return Tensors{u, s, vh};
              })
        .result_names("U S Vh"),
    composite("_linalg_svdvals", "Tensor A, *, str? driver=None",
              [](const Tensor& a, std::string_view driver) {
                check_no_svd_driver(driver);
                return svdvals(a);
              }),
    composite<older_svd>("svd", "Tensor input, bool some=True, bool compute_uv=True").result_names("U S V"),
};

}  // namespace

SingularFactors svd(const Tensor& a, bool full_matrices) {
  return singular_factors(a, full_matrices ? Vectors::full : Vectors::thin);
}

Tensor svdvals(const Tensor& a) { return singular_factors(a, is_recorded(a) ? Vectors::thin : Vectors::none).s; }

}  // namespace pullback::linalg
