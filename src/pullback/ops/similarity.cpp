#include "pullback/ops/similarity.h"

#include "pullback/core/op_builder.h"
#include "pullback/ops/composing.h"
#include "pullback/ops/ops.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

const Op similarity_composites[] = {
    composite<normalize>("normalize", "Tensor input, float p, int[]? dim, float eps").layer(),
    composite<cosine_similarity>("cosine_similarity", "Tensor x1, Tensor x2, int dim=1, float eps=1e-08"),
    composite<pairwise_distance>(
        "pairwise_distance", "Tensor x1, Tensor x2, float p=2.0, float eps=1e-06, bool keepdim=False"),
    composite<pdist>("pdist", "Tensor input, float p=2.0").layer(),
    composite<bilinear>("bilinear", "Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None"),
};

}  // namespace

Tensor normalize(const Tensor& input, double order, IntList axes, double eps) {
  return input / clamp_min(vector_norm(input, order, axes, true), eps);
}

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

Tensor bilinear(const Tensor& a, const Tensor& b, const Tensor& weight, const Tensor& bias) {
  check(weight.dim() == 3 && a.dim() > 0 && b.shape() == leading_sizes_and(a, a.dim() - 1, weight.shape(2)) &&
            a.shape(-1) == weight.shape(1),
        "bilinear: the inputs {} and {} do not fit the weight {}", a.shape(), b.shape(), weight.shape());
  check(!bias.defined() || bias.shape() == weight.shape(0), "bilinear: the bias must have shape [{}]", weight.shape(0));
  const Tensor partial = unflatten(linear(b, weight.flatten(0, 1)), -1, weight.shape().first(2));
  const Tensor products = partial * a.unsqueeze(-2), result = products.sum(-1).to(products.dtype());
  return bias.defined() ? result + bias : result;
}

}  // namespace pullback
