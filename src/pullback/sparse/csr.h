// Sparse matrices in compressed rows (CSR).
//
// `to_dense`, `to_sparse`, `values` and `sparse_mask` of coo.h take them too, and so do the ops that it lists. The
// transpose of a CSR matrix is a copy in the same layout. A matrix keeps its indices to itself, and shares its values.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::sparse {

/// Row i has the entries from `row_starts[i]` up to `row_starts[i + 1]`. The columns of a row may be in any order, but
/// must differ. The indices are both int32 or both int64, and are checked.
Tensor csr_tensor(const Tensor& row_starts, const Tensor& columns, const Tensor& values, ShapeRef shape);

/// From a matrix in any layout.
Tensor to_csr(const Tensor& matrix);

/// Copies of the indices.
Tensor row_starts(const Tensor& matrix);
Tensor columns(const Tensor& matrix);

}  // namespace pullback::sparse
