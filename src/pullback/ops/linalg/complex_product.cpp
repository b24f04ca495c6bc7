#include "pullback/ops/linalg/complex_product.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/kernels/gemm/complex.h"

namespace pullback::detail {
namespace {

Tensor real_view(const Tensor& tensor, Geometry parts) {
  return Tensor(
      make_ref<TensorImpl>(tensor.impl()->storage, std::move(parts), real_dtype(tensor.dtype()), Device::cpu));
}

/// Complex matrices as real ones with rows twice as long. They are copied unless each row is contiguous.
Tensor interleaved(const Tensor& matrices) {
  const Tensor source = matrices.stride(-1) == 1 || matrices.size(-1) == 1 ? matrices : packed(matrices);
  Geometry parts = geometry_of_parts(source.geometry());
  parts.shape.pop_back();
  parts.strides.pop_back();
  parts.shape.back() *= 2;
  parts.strides.back() = 1;
  return real_view(source, std::move(parts));
}

/// Uninitialised real matrices with twice the rows of `matrices`, and `widening` times the columns.
Tensor with_twice_the_rows(const Tensor& matrices, int64_t widening) {
  Shape shape = matrices.shape().copy();
  shape[shape.size() - 2] *= 2;
  shape.back() *= widening;
  return allocate_tensor(std::move(shape), {}, real_dtype(matrices.dtype()), Device::cpu);
}

/// Complex matrices as real ones in which the real and the imaginary parts of each row are rows of their own.
Tensor parts_as_rows(const Tensor& matrices) {
  Tensor rows = with_twice_the_rows(matrices, 1);
  Geometry place = rows.geometry();
  place.shape = matrices.shape().copy();
  place.shape.push_back(2);
  place.strides.push_back(matrices.shape(-1));
  place.strides[matrices.dim() - 2] *= 2;
  copy_elements(plain_view(rows, std::move(place)), real_view(matrices, geometry_of_parts(matrices.geometry())));
  return rows;
}

}  // namespace

// Either `b` is doubled before the product, or the result is and is halved after it. The smaller of the two is chosen.
void multiply_complex(const Tensor& out, const Tensor& a, const Tensor& b,
                      void (*multiply)(const Tensor& out, const Tensor& a, const Tensor& b)) {
  if (out.numel() == 0) return;
  visit_float_or_double(real_dtype(out.dtype()), [&]<class T>(T) {
    if (b.numel() <= out.numel() + a.numel()) {
      const Tensor right = with_twice_the_rows(b, 2);
      kernels::append_rotated_rows(row_count(b), b.size(-1), right.data<T>(), interleaved(packed(b)).data<T>());
      multiply(interleaved(out), interleaved(a), right);
    } else {
      const Tensor halves = with_twice_the_rows(out, 2);
      multiply(halves, parts_as_rows(a), interleaved(b));
      kernels::add_rotated_rows(row_count(out), out.size(-1), interleaved(out).data<T>(), halves.data<T>());
    }
  });
}

}  // namespace pullback::detail
