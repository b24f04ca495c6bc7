#include "pullback/sparse/coo.h"

#include "pullback/autograd/function/custom_function.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/nn/embedding/bag_ops.h"
#include "pullback/ops/nn/embedding/embedding.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/reduce/cumsum.h"
#include "pullback/ops/reduce/sort.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/sparse/csr_state.h"
#include "pullback/sparse/rows.h"

namespace pullback {
namespace sparse {
namespace {

using autograd::Context;
using autograd::CustomFunction;
using detail::convert;

Tensor read_at(const Tensor& tensor, const Tensor& indices) {
  // The gradient of a matrix's values has its coordinates, and may be far too large to be made dense.
  if (tensor.layout() == Layout::sparse_coo && entries(tensor).coalesced && equal(entries(tensor).indices, indices))
    return values(tensor);
  return index(to_dense(tensor), unbind(indices));
}

Tensor with_entries_of(const Entries& pattern, const Tensor& values, ShapeRef shape) {
  return convert(
      "SparseCooTensor", values,
      [&] { return detail::from_entries({pattern.indices, values.detach(), pattern.coalesced}, shape); },
      [indices = pattern.indices](const Tensor& grad) { return read_at(grad, indices); });
}

}  // namespace

Tensor detail::convert(std::string name, const Tensor& input, FunctionRef<Tensor()> forward,
                       std::function<Tensor(const Tensor&)> backward) {
  const CustomFunction function(
      std::move(name), [&](Context&, TensorList) { return Tensors{forward()}; },
      [backward = std::move(backward)](Context&, TensorList grad) { return Tensors{backward(grad[0])}; });
  return function(input)[0];
}

Tensor coo_tensor(const Tensor& indices, const Tensor& values, ShapeRef shape) {
  const bool fits =
      indices.dim() == 2 && values.dim() >= 1 && indices.shape(0) >= 1 && indices.shape(1) == values.shape(0) &&
      indices.shape(0) + values.dim() - 1 == std::ssize(shape) &&
      values.shape().from(1) == shape.last(values.dim() - 1);
  check(fits, "sparse_coo_tensor: indices of shape {} and values of shape {} do not make a tensor of size {}",
        indices.shape(), values.shape(), shape);
  const Tensor positions = indices.to(DType::int64);
  for (int64_t axis = 0; axis < positions.size(0) && positions.device() == Device::cpu; ++axis) {
    check(all(logical_and(ge(positions[axis], 0), lt(positions[axis], shape[axis]))).item<bool>(),
          "sparse_coo_tensor: an index is out of bounds for dimension {} with size {}", axis, shape[axis]);
  }
  return with_entries_of({positions, {}, values.shape(0) < 2}, values, shape);
}

Tensor to_sparse(const Tensor& dense, std::optional<int64_t> sparse_axes) {
  if (dense.layout() == Layout::sparse_coo) return dense;
  if (detail::is_csr(dense)) return coalesce(detail::csr_to_coo(dense));
  const int64_t axes = sparse_axes.value_or(dense.dim());
  check(axes >= 1 && axes <= dense.dim(), "to_sparse: cannot make {} sparse dimensions from shape {}", axes,
        dense.shape());
  const Tensor indices = nonzero(axes == dense.dim() ? dense : any(dense.flatten(axes), -1)).t().contiguous();
  return convert(
      "ToSparse", dense, [&] { return detail::from_entries({indices, read_at(dense, indices), true}, dense.shape()); },
      to_dense);
}

Tensor to_dense(const Tensor& tensor) {
  if (tensor.layout() == Layout::strided) return tensor;
  if (detail::is_csr(tensor)) return to_dense(detail::csr_to_coo(tensor));
  return convert(
      "ToDense", tensor, [&] { return detail::add_entries_(zeros(tensor.shape(), tensor.options()), entries(tensor)); },
      [pattern = tensor.detach()](const Tensor& grad) { return sparse_mask(grad, coalesce(pattern)); });
}

Tensor coalesce(const Tensor& tensor) {
  const detail::PickedEntries picked = detail::picked_entries(tensor);
  if (picked.entries.coalesced) return tensor;
  return convert(
      "Coalesce", tensor,
      [&] { return detail::from_entries(detail::coalesced(picked, tensor.shape()), tensor.shape()); },
      [](const Tensor& grad) { return grad; });
}

Tensor sparse_mask(const Tensor& dense, const Tensor& mask) {
  check(dense.shape() == mask.shape(), "sparse_mask: the tensor has size {}, but the mask {}", dense.shape(),
        mask.shape());
  if (detail::is_csr(mask)) {
    const detail::CsrIndices& indices = detail::csr_state(mask).indices;
    return detail::csr_with_values(indices, detail::read_at(dense, indices));
  }
  return with_entries_of(entries(mask), read_at(dense, entries(mask).indices), mask.shape());
}

Tensor values(const Tensor& tensor) {
  if (detail::is_csr(tensor)) return detail::csr_values(tensor);
  const Entries stored = entries(tensor);
  check(stored.coalesced, "Cannot get values on an uncoalesced tensor, please call .coalesce() first");
  return convert(
      "Values", tensor, [&] { return stored.values.detach(); },
      [indices = stored.indices, shape = tensor.shape().copy()](const Tensor& grad) {
        return with_entries_of({indices, {}, true}, grad, shape);
      });
}

Entries detail::coalesced(const Entries& entries, ShapeRef shape) {
  return coalesced(PickedEntries{entries, {}}, shape);
}

Entries detail::coalesced(const PickedEntries& picked, ShapeRef shape) {
  const auto& [entries, picks] = picked;
  const SymInt count = entries.indices.shape(1);
  if (entries.coalesced || count < 2)
    return {entries.indices, picks.defined() ? index(entries.values, picks) : entries.values, true};
  const pullback::detail::TrustedIndices in_range;
  const auto [sorted, order] = sort(merged_coordinates(entries.indices, shape));
  const Tensor starts_run =
      cat({ones({1}, {DType::boolean}), ne(sorted.narrow(0, 1, count - 1), sorted.narrow(0, 0, count - 1))});
  const Tensor indices = index(entries.indices, index(order, nonzero(starts_run).flatten()), 1);
  Shape merged = entries.values.shape().copy();
  merged[0] = indices.shape(1);
  const Tensor places = cumsum(starts_run, 0) - 1, sources = picks.defined() ? index(picks, order) : order;
  const Tensor& values = entries.values;
  if (!values.is_floating_point() || values.dim() == 1)
    return {indices, index_put(expanded_zeros(merged, values.options()), places, index(values, sources), true), true};
  const Tensor sums = pullback::detail::sum_bags(values.flatten(1), {sources, places, merged[0], {}});
  return {indices, sums.to(values.dtype()).reshape(merged), true};
}

const Tensor& detail::add_entries_(const Tensor& dense, const Entries& entries) {
  return index_put_(dense, unbind(entries.indices), entries.values.to(dense.dtype()), true);
}

}  // namespace sparse

Tensor detail::sparse_rows(const Tensor& rows, const Tensor& values, ShapeRef shape) {
  return sparse::with_entries_of({rows.unsqueeze(0).clone(), {}, false}, values, shape);
}

}  // namespace pullback
