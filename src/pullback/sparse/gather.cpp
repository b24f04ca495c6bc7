// `gather` with a sparse gradient, which has an entry for each index.
#include "pullback/ops/index/gather.h"
#include "pullback/autograd/function/custom_function.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/sparse/coo.h"

namespace pullback::sparse {
namespace {

Tensor gather_by_name(const Tensor& input, int64_t axis, const Tensor& index, bool has_sparse_gradient) {
  if (!has_sparse_gradient || input.dim() == 0 || index.dim() == 0) return pullback::gather(input, axis, index);
  axis = wrap_axis(axis, input.dim());
  const auto forward = [axis](autograd::Context& context, TensorList inputs) {
    context.save(inputs[1]);
    return Tensors{pullback::gather(inputs[0], axis, inputs[1])};
  };
  const auto backward = [axis, shape = input.shape().copy()](autograd::Context& context, TensorList grads) {
    const Tensor positions = context.saved(0).to(DType::int64);
    Tensors coordinates;
    for (int64_t each = 0; each < positions.dim(); ++each) {
      const Tensor along = each == axis ? positions : pullback::detail::axis_positions(positions, each);
      coordinates.push_back(along.expand(positions.shape()).flatten());
    }
    return Tensors{coo_tensor(stack(coordinates), grads[0].flatten(), shape), Tensor()};
  };
  return autograd::CustomFunction("Gather", forward, backward)({input, index})[0];
}

const Op gather_composite =
    pullback::detail::composite<gather_by_name>("gather", "Tensor input, int dim, Tensor index, *, bool sparse_grad");

}  // namespace
}  // namespace pullback::sparse
