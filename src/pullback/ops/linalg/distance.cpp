#include "pullback/ops/linalg/distance.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/from_values.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/norm.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/support/autocast.h"
#include "pullback/ops/support/dtypes.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

const Op distance_composites[] = {
    composite<dist>("dist", "Tensor input, Tensor other, float p=2"),
    composite<cdist>(
        "cdist", "Tensor x1, Tensor x2, float p=2.0, str compute_mode='use_mm_for_euclid_dist_if_necessary'"),
    composite<cosine_similarity>("cosine_similarity", "Tensor x1, Tensor x2, int dim=1, float eps=1e-08"),
    composite<pairwise_distance>(
        "pairwise_distance", "Tensor x1, Tensor x2, float p=2.0, float eps=1e-06, bool keepdim=False"),
    composite<pdist>("pdist", "Tensor input, float p=2.0").layer(),
};

}  // namespace

Tensor cosine_similarity(const Tensor& a, const Tensor& b, int64_t axis, double eps) {
  check(eps >= 0, "cosine_similarity: eps must not be negative, got {}", eps);
  Shape shape = a.shape().copy();
  broadcast_into(shape, b.shape(), "cosine_similarity");
  const int64_t from_end = wrap_axis(axis, std::ssize(shape)) - std::max<int64_t>(std::ssize(shape), 1);
  return in_full_precision("cosine_similarity", a.to(promote_types(a.dtype(), b.dtype())), [&](const Tensor& x) {
    const auto unit = [&](const Tensor& v) {
      const bool whole = v.dim() >= -from_end && v.shape(from_end) == shape[shape.size() + from_end];
      const Tensor full = whole ? v : v.expand(shape), norm = vector_norm(full, 2, from_end, true);
      return full / where(lt(norm, eps), norm - norm.detach() + eps, norm);
    };
    return (unit(x) * unit(b.to(x.dtype()))).sum(from_end);
  });
}

Tensor pairwise_distance(const Tensor& a, const Tensor& b, double order, double eps, bool keepdim) {
  return vector_norm(a - b + eps, order, -1, keepdim);
}

Tensor pdist(const Tensor& rows, double order) {
  check(rows.dim() == 2 && order >= 0, "pdist: expected a matrix and p >= 0, got shape {} and {}", rows.shape(), order);
  if (rows.shape(1) == 0) return new_zeros(rows, {rows.shape(0) * (rows.shape(0) - 1) / 2});
  std::vector<int64_t> firsts, seconds;
  for (int64_t i = 0; i < rows.size(0); ++i) {
    for (int64_t j = i + 1; j < rows.size(0); ++j) {
      firsts.push_back(i);
      seconds.push_back(j);
    }
  }
  const auto chosen = [&](const std::vector<int64_t>& which) {
    return index_select(rows, 0, tensor(which).to(rows.device()));
  };
  return vector_norm(chosen(firsts) - chosen(seconds), order, 1);
}

Tensor dist(const Tensor& a, const Tensor& b, double p) { return vector_norm(a - b, p); }

Tensor cdist(const Tensor& a, const Tensor& b, double p, std::string_view mode) {
  if (is_autocasting()) return in_float32(cdist, a, b, p, mode);
  check(a.dim() >= 2 && b.dim() >= 2 && a.shape(-1) == b.shape(-1) && p >= 0,
        "cdist: expected rows of one length and p >= 0, got shapes {} and {} and p = {}", a.shape(), b.shape(), p);
  const bool always = mode == "use_mm_for_euclid_dist", if_many = mode == "use_mm_for_euclid_dist_if_necessary";
  check<ValueError>(always || if_many || mode == "donot_use_mm_for_euclid_dist", "cdist: no compute_mode '{}'", mode);
  constexpr int64_t kFewRows = 25;
  if (p == 2 && (always || (if_many && std::max(a.shape(-2), b.shape(-2)) > kFewRows))) {
    // Expanding the square avoids a tensor of differences for every pair and coordinate, but loses digits for points
    // that are close together.
    const Tensor squares =
        sum_of_squares(a, -1, true) + sum_of_squares(b, -1).unsqueeze(-2) - 2 * matmul(a, matrix_transpose(b));
    const Tensor touching = le(squares, 0);
    return where(touching, 0, sqrt(where(touching, 1, squares)));
  }
  return vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), a.shape(-1) == 0 ? 1 : p, -1);
}

}  // namespace pullback
