#include "pullback/ops/linalg/factor/qr.h"

#include "pullback/ops/linalg/factor/operands.h"
#include "pullback/ops/linalg/factor/triangular.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/shape/slice.h"

namespace pullback::linalg {
namespace {

using namespace detail;

void check_qr_has_derivative(const Derivation& c) {
  const Tensor& r = c.result(1);
  check(c.arg<QrMode>(1) != QrMode::r, "linalg.qr: the derivative needs Q, which mode='r' leaves out; use 'reduced'");
  check(r.shape(-2) <= r.shape(-1),
        "linalg.qr: with mode='complete', a matrix with more rows than columns has no derivative; use 'reduced'");
}

/// The Hermitian matrix that has the lower triangle of `matrices`, less the imaginary part of its diagonal.
Tensor hermitian_from_lower(const Tensor& matrices) {
  const Tensor mirrored = mirrored_lower(matrices);
  return mirrored.is_complex() ? where(diagonal_mask(mirrored), real(mirrored), mirrored) : mirrored;
}

// The rules are those of Roberts and Roberts, "QR and LQ decomposition matrix backpropagation algorithms for square,
// wide, and deep, real or complex, matrices" (2020). In a wide matrix, the square part alone determines Q.
Tensor qr_pullback(const Derivation& c) {
  check_qr_has_derivative(c);
  const Tensor &q = c.result(0), &r = c.result(1), &for_r = c.grads()[1];
  const auto through_square = [&](const Tensor& square, const Tensor& for_q, const Tensor& for_square) {
    const Tensor middle = hermitian_from_lower(times(square, adjoint(for_square)) - times(adjoint(for_q), q));
    return solve_triangular(adjoint(square), for_q + times(q, middle), false, false);
  };
  const SymInt k = r.shape(-2);
  if (r.shape(-1) == k) return through_square(r, c.grad(), for_r);
  const Tensor for_rest = slice(for_r, -1, k, {});
  const Tensor for_q = c.grad() + times(q, times(slice(r, -1, k, {}), adjoint(for_rest)));
  return cat({through_square(r.narrow(-1, 0, k), for_q, for_r.narrow(-1, 0, k)), times(q, for_rest)}, -1);
}

// Qᴴ dA R⁻¹ is the sum of Qᴴ dQ, which is skew-Hermitian, and dR R⁻¹, which is upper with a real diagonal.
Tensors qr_tangents(const Derivation& c) {
  check_qr_has_derivative(c);
  const Tensor &q = c.result(0), &r = c.result(1);
  const SymInt k = r.shape(-2);
  const Tensor relative = solve_triangular(r.narrow(-1, 0, k), c.grad().narrow(-1, 0, k), true, false);
  const Tensor projected = times(adjoint(q), relative);
  const Tensor upper = triu(where(diagonal_mask(projected), real(projected), projected + adjoint(projected)));
  const Tensor of_r = r.shape(-1) == k ? times(upper, r) : times(adjoint(q), c.grad()) - times(projected - upper, r);
  return {relative - times(q, upper), triu(of_r)};
}

const Op qr_op =
    matrix_primitive("_qr_factor", "Tensor a, int mode")
        .shape([](const Tensor& a, QrMode mode) {
          const SymInt m = a.shape(-2), n = a.shape(-1), k = mode == QrMode::complete ? m : std::min(m, n);
          return TensorMetas{
              {batch_and(a, {m, mode == QrMode::r ? 0 : k}), a.dtype()}, {batch_and(a, {k, n}), a.dtype()}};
        })
        .kernel([](TensorList out, const Tensor& a) {
          kernels::lapack::qr(AsBatch(a), AsBatch(out[0]), AsBatch(out[1]));
        })
        .pullback(0, reads(result(0), result(1)), qr_pullback)
        .tangents(qr_tangents)
        .axes([] { return "...__->...__"; });

template <class Result>
Result refuse_geqrf_derivative(const Derivation& /*c*/) {
  fail<NotImplementedError>("geqrf has no derivative; use linalg.qr");
}

const Op reflections_op =
    matrix_primitive("_reflections", "Tensor a")
        .shape([](const Tensor& a) {
          const SymInt steps = std::min(a.shape(-2), a.shape(-1));
          return TensorMetas{{a.shape().copy(), a.dtype()}, {batch_and(a, {steps}), a.dtype()}};
        })
        .kernel([](TensorList out, const Tensor& a) {
          kernels::lapack::geqrf(AsBatch(a), AsBatch(out[0]), out[1].data_ptr());
        })
        .pullback(0, reads(), refuse_geqrf_derivative<Tensor>)
        .tangents(refuse_geqrf_derivative<Tensors>)
        .axes([] { return "...__->...__,..._"; });

/// A product of reflections as I - V T Vᴴ, where T = (I + diag(tau) S)⁻¹ diag(tau), and S is the part of Vᴴ V above its
/// diagonal (Joffrain and others, "Accumulating Householder transformations, revisited", 2006).
class BlockReflector {
 public:
  BlockReflector(std::string_view op, const Tensor& reflectors, const Tensor& tau) {
    check(tau.dim() == reflectors.dim() - 1 && tau.shape().first(tau.dim() - 1) == batch_of(reflectors) &&
              tau.shape(-1) <= std::min(reflectors.shape(-2), reflectors.shape(-1)),
          "{}: tau of shape {} does not fit reflectors of shape {}", op, tau.shape(), reflectors.shape());
    scales_ = checked_matrices(op, tau.unsqueeze(-1));
    check(scales_.dtype() == reflectors.dtype(), "{}: tau is {}, but the reflectors are {}", op, tau.dtype(),
          reflectors.dtype());
    const SymInt count = tau.shape(-1);
    vectors_ = tril(reflectors.narrow(-1, 0, count), -1) + eye(reflectors.shape(-2), count, reflectors.options());
    coupling_ = scales_ * times(adjoint(vectors_), vectors_);
  }

  const Tensor& vectors() const { return vectors_; }
  /// V T x, or V Tᴴ x.
  Tensor weighted(const Tensor& x, bool is_adjoint) const {
    return times(vectors_, is_adjoint ? conj(scales_) * solve_triangular(adjoint(coupling_), x, false, true, true)
                                      : solve_triangular(coupling_, scales_ * x, true, true, true));
  }

 private:
  Tensor scales_;
  Tensor vectors_;
  Tensor coupling_;
};

QrFactors qr_in_named_mode(const Tensor& a, std::string_view mode) {
  check(mode == "reduced" || mode == "complete" || mode == "r",
        "linalg.qr: the mode must be 'reduced', 'complete' or 'r', got '{}'", mode);
  if (mode == "r") return qr(a, QrMode::r);
  return qr(a, mode == "reduced" ? QrMode::reduced : QrMode::complete);
}

const Op qr_composites[] = {
    composite<qr_in_named_mode>("_linalg_qr", "Tensor A, str mode='reduced'").result_names("Q R"),
    composite<householder_product>("_linalg_householder_product", "Tensor input, Tensor tau"),
    composite("qr", "Tensor input, bool some=True",
              [](const Tensor& a, bool some) { return qr(a, some ? QrMode::reduced : QrMode::complete); })
        .result_names("Q R"),
    composite<geqrf>("geqrf", "Tensor input").result_names("a tau"),
    composite<householder_product>("orgqr", "Tensor input, Tensor input2"),
    composite<ormqr>("ormqr", "Tensor input, Tensor input2, Tensor input3, bool left=True, bool transpose=False"),
};

}  // namespace

QrFactors qr(const Tensor& a, QrMode mode) {
  const Tensors found = qr_op.results(checked_matrices("linalg.qr", a), static_cast<int64_t>(mode));
  return {mode == QrMode::r ? empty({0}, found[0].options()) : found[0], found[1]};
}

Reflections geqrf(const Tensor& a) {
  const Tensors found = reflections_op.results(checked_matrices("geqrf", a));
  return {found[0], found[1]};
}

Tensor householder_product(const Tensor& reflectors, const Tensor& tau) {
  constexpr std::string_view kOp = "linalg.householder_product";
  const Tensor checked = checked_matrices(kOp, reflectors);
  const SymInt m = checked.shape(-2), n = checked.shape(-1);
  check(m >= n, "{}: the input must have at least as many rows as columns, got shape {}", kOp, checked.shape());
  const BlockReflector block(kOp, checked, tau);
  return eye(m, n, checked.options()) - block.weighted(adjoint(block.vectors().narrow(-2, 0, n)), false);
}

Tensor ormqr(const Tensor& reflectors, const Tensor& tau, const Tensor& other, bool left, bool adjoint) {
  const Tensor checked = checked_matrices("ormqr", reflectors), given = checked_matrices("ormqr", other);
  if (!left) return pullback::adjoint(ormqr(checked, tau, pullback::adjoint(given), true, !adjoint));
  check(given.dtype() == checked.dtype(), "ormqr: other is {}, but the reflectors are {}", given.dtype(),
        checked.dtype());
  check(batch_of(given) == batch_of(checked) && given.shape(-2) == checked.shape(-2),
        "ormqr: reflectors of shape {} cannot be applied to columns of shape {}", checked.shape(), given.shape());
  const BlockReflector block("ormqr", checked, tau);
  return given - block.weighted(times(pullback::adjoint(block.vectors()), given), adjoint);
}

}  // namespace pullback::linalg
