// The norms of matrices, `linalg.norm` and `renorm`.
#include <cmath>

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/factory_options.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/min_max.h"
#include "pullback/ops/reduce/norm.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/support/axes.h"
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

Tensor renorm(const Tensor& input, double p, int64_t axis, double limit) {
  check(input.dim() >= 2 && p > 0 && limit >= 0,
        "renorm: expected at least 2 dimensions, p > 0 and maxnorm >= 0, got shape {}, {} and {}", input.shape(), p,
        limit);
  const Tensor norms = vector_norm(movedim(input, axis, 0).flatten(1), p, 1);
  return input * laid_along(where(gt(norms, limit), limit / (norms + 1e-7), 1), axis, input.dim());
}

#define PULLBACK_NORM(order) "Tensor A, " order ", int[]? dim=None, bool keepdim=False, *, DType? dtype=None"

const Op matrix_norm_composites[] = {
    composite<linalg_norm>("_linalg_norm", PULLBACK_NORM("float? ord=None")),
    composite<named_matrix_norm>("_linalg_norm", PULLBACK_NORM("str ord")),
    composite<named_matrix_norm>("_linalg_matrix_norm", PULLBACK_NORM("str ord='fro'")),
    composite<matrix_norm>("_linalg_matrix_norm", PULLBACK_NORM("float ord")),
    composite<renorm>("renorm", "Tensor input, float p, int dim, float maxnorm").in_place(),
};

}  // namespace
}  // namespace pullback
