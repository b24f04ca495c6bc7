// Products of sparse matrices, COO or CSR, with dense ones.
//
// `matmul`, `mm`, `addmm` and `linear` take a sparse factor too, on either side. As in PyTorch, they give it a dense
// gradient, which has the size of the whole matrix. The functions here compute only the entries that it stores.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::sparse {

/// At most one factor may be sparse. Its gradient has its layout and its entries.
Tensor mm(const Tensor& left, const Tensor& right);

/// The product of two dense matrices, computed only at the entries of the CSR matrix `mask`.
Tensor sampled_mm(const Tensor& mask, const Tensor& left, const Tensor& right);

}  // namespace pullback::sparse
