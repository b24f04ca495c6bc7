// Matrix norms, distances between points, and covariances between variables.
#include <cmath>

#include "pullback/core/op_builder.h"
#include "pullback/ops/autocast.h"
#include "pullback/ops/composing.h"
#include "pullback/ops/factory.h"
#include "pullback/ops/ops.h"
#include "pullback/ops/requirements.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

Ints matrix_axes(const Tensor& input, IntList axes) {
  check(input.dim() >= 2 && (axes.empty() || axes.size() == 2), "matrix_norm: expected two dims of shape {}, got {}",
        input.shape(), ShapeRef(axes));
  return wrap_axes(axes.empty() ? IntList(Ints{-2, -1}) : axes, input.dim(), "matrix_norm");
}

Tensor named_matrix_norm(const Tensor& input, std::string_view order, IntList axes, bool keepdim, MaybeDType dtype) {
  check<NotImplementedError>(order != "nuc", "matrix_norm: norms that need singular values are not supported");
  check(order == "fro", "matrix_norm: there is no order '{}'", order);
  return vector_norm(input, 2, matrix_axes(input, axes), keepdim, dtype);
}

/// The largest or smallest sum of magnitudes in a column (±1) or a row (±inf).
Tensor matrix_norm(const Tensor& input, double order, IntList axes, bool keepdim, MaybeDType dtype) {
  check<NotImplementedError>(std::abs(order) != 2, "matrix_norm: norms that need singular values are not supported");
  check(std::abs(order) == 1 || std::isinf(order), "matrix_norm: there is no order {}", order);
  const Ints plane = matrix_axes(input, axes);
  const Tensor sums = vector_norm(input, 1, plane[std::isinf(order) ? 1 : 0], true, dtype);
  if (order > 0 && sums.sym_numel() == 0) return sums.sum(plane, keepdim);
  return (order > 0 ? amax : amin)(sums, plane, keepdim);
}

Tensor linalg_norm(const Tensor& input, std::optional<double> order, IntList axes, bool keepdim, MaybeDType dtype) {
  const int64_t rank = axes.empty() ? input.dim() : std::ssize(axes);
  check(rank == 1 || rank == 2 || (!order && axes.empty()), "linalg.norm: expected 1 or 2 dims, got {}", rank);
  if (order && rank == 2) return matrix_norm(input, *order, axes, keepdim, dtype);
  return vector_norm(input, order.value_or(2), axes, keepdim, dtype);
}

Tensor cdist(const Tensor& a, const Tensor& b, double p, std::string_view mode) {
  if (is_autocasting()) return in_float32(cdist, a, b, p, mode);
  check(a.dim() >= 2 && b.dim() >= 2 && a.shape(-1) == b.shape(-1) && p >= 0,
        "cdist: expected rows of one length and p >= 0, got shapes {} and {} and p = {}", a.shape(), b.shape(), p);
  const bool always = mode == "use_mm_for_euclid_dist", if_many = mode == "use_mm_for_euclid_dist_if_necessary";
  check<ValueError>(always || if_many || mode == "donot_use_mm_for_euclid_dist", "cdist: no compute_mode '{}'", mode);
  constexpr int64_t kFewRows = 25;
  if (p == 2 && (always || (if_many && std::max(a.shape(-2), b.shape(-2)) > kFewRows))) {
    // This holds no difference for each pair and coordinate, but loses digits between points that are close.
    const Tensor squares =
        sum_of_squares(a, -1, true) + sum_of_squares(b, -1).unsqueeze(-2) - 2 * matmul(a, matrix_transpose(b));
    const Tensor touching = le(squares, 0);
    return where(touching, 0, sqrt(where(touching, 1, squares)));
  }
  return vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), a.shape(-1) == 0 ? 1 : p, -1);
}

Tensor renorm(const Tensor& input, double p, int64_t axis, double limit) {
  check(input.dim() >= 2 && p > 0 && limit >= 0,
        "renorm: expected at least 2 dimensions, p > 0 and maxnorm >= 0, got shape {}, {} and {}", input.shape(), p,
        limit);
  const Tensor norms = vector_norm(movedim(input, axis, 0).flatten(1), p, 1);
  return input * laid_along(where(gt(norms, limit), limit / (norms + 1e-7), 1), axis, input.dim());
}

void check_observation_weights(const Tensor& weights, DTypeKind kind, SymInt count) {
  if (!weights.defined()) return;
  check(weights.dim() <= 1 && weights.sym_numel() == count && kind_of(weights.dtype()) == kind,
        "cov: expected {} integer fweights or floating aweights, got {} of shape {}", count, weights.dtype(),
        weights.shape());
  require_all(ge(weights, 0), "cov: weights cannot be negative");
}

/// Each row is a variable, and each column an observation with a frequency and an importance.
Tensor cov(const Tensor& input, int64_t correction, const Tensor& frequencies, const Tensor& importances) {
  check(input.dim() <= 2, "cov: expected at most 2 dimensions, got shape {}", input.shape());
  const Tensor x = as_floating(input.dim() < 2 ? input.reshape({1, input.sym_numel()}) : input);
  check_observation_weights(frequencies, DTypeKind::integer, x.shape(1));
  check_observation_weights(importances, DTypeKind::floating, x.shape(1));
  const Tensor importance = importances.defined() ? importances.flatten() : ones(x.shape(1), x.options());
  const Tensor weights = frequencies.defined() ? frequencies * importance : importance;
  const Tensor total = weights.sum();
  const Tensor centred = x - (x * weights).sum(1, true) / total;
  const Tensor freedom = total - correction * ((weights * importance).sum() / where(eq(total, 0), 1, total));
  const Tensor products = mm(centred, (centred * weights).t());
  return squeeze(products / where(gt(freedom, 0), freedom, 0));
}

Tensor corrcoef(const Tensor& input) {
  const Tensor covariances = cov(input, 1, {}, {});
  if (covariances.dim() == 0) return covariances / covariances;
  const Tensor deviations = sqrt(diagonal(covariances));
  return clamp(covariances / deviations.unsqueeze(1) / deviations, -1, 1);
}

#define PULLBACK_NORM(order) "Tensor A, " order ", int[]? dim=None, bool keepdim=False, *, DType? dtype=None"

const Op distance_composites[] = {
    composite<linalg_norm>("_linalg_norm", PULLBACK_NORM("float? ord=None")),
    composite<named_matrix_norm>("_linalg_norm", PULLBACK_NORM("str ord")),
    composite<named_matrix_norm>("_linalg_matrix_norm", PULLBACK_NORM("str ord='fro'")),
    composite<matrix_norm>("_linalg_matrix_norm", PULLBACK_NORM("float ord")),
    composite("dist", "Tensor input, Tensor other, float p=2",
              [](const Tensor& a, const Tensor& b, double p) { return vector_norm(a - b, p); }),
    composite<cdist>(
        "cdist", "Tensor x1, Tensor x2, float p=2.0, str compute_mode='use_mm_for_euclid_dist_if_necessary'"),
    composite<renorm>("renorm", "Tensor input, float p, int dim, float maxnorm").in_place(),
    composite<cov>("cov", "Tensor input, *, int correction=1, Tensor? fweights=None, Tensor? aweights=None"),
    composite<corrcoef>("corrcoef", "Tensor input"),
};

}  // namespace
}  // namespace pullback
