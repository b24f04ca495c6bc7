// The state of a CSR matrix, and what the rest of the folder needs of it.
#pragma once

#include "pullback/autograd/compressed_tensor.h"
#include "pullback/sparse/pattern.h"

namespace pullback::sparse::detail {

/// The indices of a CSR matrix, which has no repeated coordinates.
struct CsrIndices {
  PatternRef pattern;
  /// The dtype in which the user sees them.
  DType dtype = DType::int64;
  /// Whether the columns of each row ascend.
  bool sorted = true;
};

/// Aliases share the state, so an in-place write reaches all of them.
class Csr final : public autograd::detail::CompressedTensor {
 public:
  Csr(CsrIndices indices, Tensor values) : indices(std::move(indices)), values(std::move(values)) {}
  std::optional<Tensors> dispatch(const Call& call) override;
  const Tensor& stored_values() const override { return values; }

  CsrIndices indices;
  Tensor values;
};

inline bool is_csr(const Tensor& tensor) { return tensor.defined() && tensor.layout() == Layout::sparse_csr; }
const Csr& csr_state(const Tensor& matrix);
/// Autograd does not record this.
Tensor make_csr(Ref<Csr> state);

// Gradients pass through these.
Tensor csr_with_values(const CsrIndices& indices, const Tensor& values);
Tensor csr_values(const Tensor& matrix);
/// The elements of a matrix in any layout at these indices.
Tensor read_at(const Tensor& matrix, const CsrIndices& indices);
/// The result is coalesced if the indices are sorted.
Tensor csr_to_coo(const Tensor& matrix);

/// Applies a conversion between layouts as a custom function, with `backward` as its pullback.
Tensor convert(std::string name, const Tensor& input, FunctionRef<Tensor()> forward,
               std::function<Tensor(const Tensor&)> backward);

/// Answers `matmul` and `linear` if one factor is a sparse matrix of either layout and the other is dense.
std::optional<Tensors> dispatch_product(const Call& call);

}  // namespace pullback::sparse::detail
