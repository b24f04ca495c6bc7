// What the factorisations share: checks of their operands, their hand-over to kernels, and pieces of their rules.
#pragma once

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/lapack/lapack.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/complex.h"
#include "pullback/ops/shape/diagonal.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/shape/tril_triu.h"
#include "pullback/ops/shape/view_as_real.h"

namespace pullback::detail {

/// Checks the rank and the dtype. Under autocast, halves become float32.
Tensor checked_matrices(std::string_view op, const Tensor& a);
Tensor checked_square(std::string_view op, const Tensor& a);
/// Checks `b` as the other side of a x = b, or of x a = b unless `left`.
Tensor checked_sides(std::string_view op, const Tensor& a, const Tensor& b, bool left = true);

/// Whether `b` is a vector, or has one vector for each matrix of `a`.
bool holds_vectors(const Tensor& a, const Tensor& b);

ShapeRef batch_of(const Tensor& matrices);
/// The batch's shape, and then `rest`.
Shape batch_and(const Tensor& matrices, ShapeRef rest);
/// The input with `batch` in place of all but its last `kept` axes.
Tensor expand_batch(const Tensor& input, ShapeRef batch, int64_t kept = 2);
Shape common_batch(std::string_view op, const Tensor& a, const Tensor& b);

/// Calls `solve(batch, sides)`, which expands its coefficients `a` to that batch. A single matrix gets all the sides at
/// once, as one wide matrix, so that neither it nor its gradient is repeated.
Tensor solve_broadcasting(std::string_view op, const Tensor& a, const Tensor& b, bool left,
                          FunctionRef<Tensor(ShapeRef, const Tensor&)> solve);

/// Starts a primitive whose tensors all have the same batch. Unless it says otherwise, its rules are in PyTorch's
/// convention for complex numbers.
inline OpBuilder matrix_primitive(std::string_view name, std::string_view signature) {
  return primitive(name, signature).non_holomorphic().batching(Batching::leading);
}
/// The same for a holomorphic primitive, whose rules are those for real numbers.
inline OpBuilder holomorphic_matrix_primitive(std::string_view name, std::string_view signature) {
  return primitive(name, signature).takes_complex().batching(Batching::leading);
}

inline TensorMeta info_for(const Tensor& matrices) { return {batch_of(matrices).copy(), DType::int32}; }

/// A tensor as a kernel's operand. It holds a contiguous copy if the kernel could not walk the strides.
class AsBatch {
 public:
  explicit AsBatch(const Tensor& matrices);
  operator const kernels::MatrixBatch&() const { return batch_; }
  kernels::MatrixBatch transposed_if(bool wanted) const { return wanted ? batch_.transposed() : batch_; }

 private:
  Tensor held_;
  kernels::MatrixBatch batch_{};
};

/// `matmul`, which autocast leaves alone.
Tensor times(const Tensor& a, const Tensor& b);
inline Tensor times(const Tensor& a, const Tensor& b, const Tensor& c) { return times(times(a, b), c); }

inline Tensor main_diagonal(const Tensor& matrices) { return diagonal(matrices, 0, -2, -1); }
/// Identity matrices in the shape of the square `matrices`, which share their memory.
Tensor identities_like(const Tensor& matrices);
/// The bool matrix that is true on the diagonal of the square `matrices`.
Tensor diagonal_mask(const Tensor& matrices);
/// The lower triangle of square matrices, with its adjoint above the diagonal.
Tensor mirrored_lower(const Tensor& matrices);
/// The input with its real part zeroed.
inline Tensor imaginary_part(const Tensor& input) { return input - real(input); }

/// Adds tangents, either of which may be undefined.
Tensor plus_tangent(const Tensor& a, const Tensor& b);

/// A quotient in which 0 / 0 is 0. So a repeated or zero eigenvalue spoils only a gradient that depends on its vector.
Tensor zero_safe_quotient(const Tensor& numerator, const Tensor& denominator);
/// Element (i, j) is `values[j] - values[i]`.
inline Tensor gaps_between(const Tensor& values) { return values.unsqueeze(-2) - values.unsqueeze(-1); }
/// Complex eigenvectors and singular vectors are defined up to a phase. Throws if the gradient with respect to those
/// phases, the imaginary part of `projections`, shows that the loss depends on them.
void require_no_phase_gradient(const Tensor& projections);

/// Whether autograd will record a call on `input`.
bool is_recorded(const Tensor& input);

}  // namespace pullback::detail
