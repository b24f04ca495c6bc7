// Sparse tensors in coordinate form (COO). csr.h has the other layout, and product.h the products of both.
//
// Besides the functions here they support: cloning and conversion; adding to sparse or dense tensors; multiplying by a
// tensor of the same shape; multiplying and dividing by one number; `neg`, `conj`, `abs`, `sqrt` and `square`;
// `permute`; `zero_`; and sums and norms of everything.
//
// A sparse tensor is a `Subclass` that holds two dense tensors, its indices and its values. `coo_dispatch.cpp` answers
// each op with ops on those two, and only products have kernels of their own.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::sparse {

/// `indices` is [sparse axes, entries] and `values` is [entries, dense axes...]. Repeated coordinates add up.
Tensor coo_tensor(const Tensor& indices, const Tensor& values, ShapeRef shape);

/// Keeps the slices along the first `sparse_axes` axes (all by default) that are not entirely zero.
Tensor to_sparse(const Tensor& dense, std::optional<int64_t> sparse_axes = {});
/// A dense tensor is returned as it is.
Tensor to_dense(const Tensor& tensor);

/// Sorts the entries, and merges those with equal coordinates.
Tensor coalesce(const Tensor& tensor);
/// The elements of `dense` at the coordinates of `mask`.
Tensor sparse_mask(const Tensor& dense, const Tensor& mask);

/// The stored arrays, which have no history.
struct Entries {
  Tensor indices;
  Tensor values;
  bool coalesced;
};

const Entries& entries(const Tensor& tensor);
/// The values of a coalesced tensor, which gradients pass through.
Tensor values(const Tensor& tensor);

namespace detail {

// Autograd does not record these.
Tensor from_entries(Entries entries, ShapeRef shape);
Entries coalesced(const Entries& entries, ShapeRef shape);
/// Adds the entries to a dense tensor in place.
const Tensor& add_entries_(const Tensor& dense, const Entries& entries);

}  // namespace detail
}  // namespace pullback::sparse
