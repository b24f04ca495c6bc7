#include "pullback/ops/nn/pool/pool_support.h"

#include "pullback/core/thread_state.h"
#include "pullback/ops/shape/reshape.h"

namespace pullback::detail {

void check_pooled_axes(const Tensor& input, int64_t axes, std::string_view op) {
  check(axes >= 1 && axes <= 3 && (input.dim() == axes + 1 || input.dim() == axes + 2) &&
            !input.shape().last(axes + 1).contains(0),
        "{}: expected a {}-D (unbatched) or {}-D (batched) input in which only the batch may be empty, got shape {}",
        op, axes + 1, axes + 2, input.shape());
}

Tensor stacked_planes(const Tensor& planes, const Tensor& volume) {
  return unflatten(planes, -3, volume.shape().last(4).first(2)).flatten(-2);
}

}  // namespace pullback::detail
