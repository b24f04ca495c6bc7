#include "pullback/ops/linalg/matrix_norm.h"

#include <cmath>

#include "pullback/ops/creation/factory_options.h"
#include "pullback/ops/linalg/factor/operands.h"
#include "pullback/ops/linalg/factor/solve.h"
#include "pullback/ops/linalg/factor/svd.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/min_max.h"
#include "pullback/ops/reduce/norm.h"
#include "pullback/ops/support/axes.h"
#include "pullback/ops/support/dtypes.h"
#include "pullback/sym/shape_math.h"

namespace pullback::linalg {
namespace {

using namespace detail;

Ints matrix_axes(const Tensor& input, IntList axes) {
  check(input.dim() >= 2 && (axes.empty() || axes.size() == 2), "matrix_norm: expected two dims of shape {}, got {}",
        input.shape(), ShapeRef(axes));
  return wrap_axes(axes.empty() ? IntList(Ints{-2, -1}) : axes, input.dim(), "matrix_norm");
}

/// The singular values along the first axis of `plane`. Its second axis has size 1.
Tensor singular_values_in(const Tensor& input, IntList plane, MaybeDType dtype) {
  check(input.is_inexact(), "matrix_norm: expected a floating point or complex tensor, got {}", input.dtype());
  const Tensor matrices = movedim(input.to(dtype.value_or(input.dtype())), plane, {-2, -1});
  return movedim(svdvals(matrices).unsqueeze(-1), {-2, -1}, plane);
}

template <class Order>
Tensor norm_of_matrices(const Tensor& input, Order order, IntList axes, bool keepdim, MaybeDType dtype) {
  return matrix_norm(input, order, axes, keepdim, dtype);
}

/// In the older `norm`, "fro" takes any number of axes.
Tensor named_norm(const Tensor& input, std::string_view order, IntList axes, bool keepdim, MaybeDType dtype) {
  if (order == "fro") return vector_norm(input, 2, axes, keepdim, dtype);
  check(order == "nuc", "norm: p must be a number, 'fro' or 'nuc', got '{}'", order);
  check(!axes.empty() || input.dim() == 2, "norm: 'nuc' needs a matrix or two dims, got shape {}", input.shape());
  return matrix_norm(input, order, axes, keepdim, dtype);
}

template <class Order>
Tensor cond_by_inverse(const Tensor& a, Order order) {
  const Tensor matrices = checked_square("linalg.cond", a);
  const auto [inverse, info] = inv_ex(matrices);
  const Tensor finite = where(ne(info, 0).unsqueeze(-1).unsqueeze(-1), 0, inverse);
  const Tensor product = matrix_norm(matrices, order) * matrix_norm(finite, order);
  return where(logical_or(ne(info, 0), isnan(product)), kInf, product);
}

#define PULLBACK_NORM(order) order ", int[]? dim=None, bool keepdim=False, *, DType? dtype=None"

const Op matrix_norm_composites[] = {
    composite<norm>("_linalg_norm", PULLBACK_NORM("Tensor A, float? ord=None")),
    composite<norm_of_matrices<std::string_view>>("_linalg_norm", PULLBACK_NORM("Tensor A, str ord")),
    composite<norm_of_matrices<std::string_view>>("_linalg_matrix_norm", PULLBACK_NORM("Tensor A, str ord='fro'")),
    composite<norm_of_matrices<double>>("_linalg_matrix_norm", PULLBACK_NORM("Tensor A, float ord")),
    composite<named_norm>("norm", PULLBACK_NORM("Tensor input, str p")),
    composite("_linalg_cond", "Tensor input, float? p=None",
              [](const Tensor& a, std::optional<double> order) { return cond(a, order.value_or(2)); }),
    composite(
        "_linalg_cond", "Tensor input, str p", [](const Tensor& a, std::string_view order) { return cond(a, order); }),
};

}  // namespace

Tensor matrix_norm(const Tensor& a, double order, IntList axes, bool keepdim, MaybeDType dtype) {
  const bool is_spectral = std::abs(order) == 2;
  check(is_spectral || std::abs(order) == 1 || std::isinf(order), "matrix_norm: there is no order {}", order);
  const Ints plane = matrix_axes(a, axes);
  const Tensor candidates = is_spectral ? singular_values_in(a, plane, dtype)
                                        : vector_norm(a, 1, plane[std::isinf(order) ? 1 : 0], true, dtype);
  if (order > 0 && candidates.sym_numel() == 0) return candidates.sum(plane, keepdim);
  return (order > 0 ? amax : amin)(candidates, plane, keepdim);
}

Tensor matrix_norm(const Tensor& a, std::string_view order, IntList axes, bool keepdim, MaybeDType dtype) {
  check(order == "fro" || order == "nuc", "matrix_norm: there is no order '{}'", order);
  const Ints plane = matrix_axes(a, axes);
  if (order == "fro") return vector_norm(a, 2, plane, keepdim, dtype);
  return singular_values_in(a, plane, dtype).sum(plane, keepdim);
}

Tensor cond(const Tensor& a, double order) {
  const Tensor matrices = checked_matrices("linalg.cond", a);
  if (a.sym_numel() == 0) return zeros(batch_of(a), {real_dtype(matrices.dtype()), a.device()});
  if (std::abs(order) != 2) return cond_by_inverse(matrices, order);
  const Tensor values = svdvals(matrices), largest = values.select(-1, 0), smallest = values.select(-1, -1);
  return order > 0 ? largest / smallest : smallest / largest;
}

Tensor cond(const Tensor& a, std::string_view order) { return cond_by_inverse(a, order); }

Tensor norm(const Tensor& input, std::optional<double> order, IntList axes, bool keepdim, std::optional<DType> dtype) {
  const int64_t rank = axes.empty() ? input.dim() : std::ssize(axes);
  check(rank == 1 || rank == 2 || (!order && axes.empty()), "linalg.norm: expected 1 or 2 dims, got {}", rank);
  if (order && rank == 2) return matrix_norm(input, *order, axes, keepdim, dtype);
  return vector_norm(input, order.value_or(2), axes, keepdim, dtype);
}

}  // namespace pullback::linalg
