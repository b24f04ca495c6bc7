// Helpers with which an op's kernel hands its tensors to `kernels/`. They work on plain CPU tensors, and bypass the
// dispatch chain.
#pragma once

#include <algorithm>
#include <span>

#include "pullback/core/tensor.h"
#include "pullback/kernels/strided.h"

namespace pullback::detail {

inline kernels::Extents extents(IntList sizes) { return {sizes.data(), sizes.size()}; }
inline kernels::Extents extents(const Tensor& tensor) { return extents(tensor.sizes()); }

inline kernels::Strided strided(const Tensor& tensor, IntList strides) {
  return {tensor.data_ptr(), tensor.dtype(), strides.data()};
}
inline kernels::Strided strided(const Tensor& tensor) { return strided(tensor, tensor.strides()); }

/// The strides under which a tensor, or its first `axes` axes, broadcasts to `rank` axes.
Ints broadcast_strides(const Tensor& tensor, size_t rank, std::optional<size_t> axes = {});

/// Copies with broadcasting and conversion. Does nothing if the two are the same tensor.
void copy_elements(const Tensor& target, const Tensor& source);

/// A tensor with another geometry over the same storage. Autograd does not know it as a view.
Tensor plain_view(const Tensor& tensor, Geometry geometry);

/// A contiguous copy in `dtype`.
Tensor packed_copy(const Tensor& tensor, DType dtype);

/// The tensor itself if it is contiguous (and of `dtype`) or undefined; otherwise a copy that is.
Tensor packed(const Tensor& tensor, std::optional<DType> dtype = {});

/// The elements as a contiguous tensor of `dtype`, with each expanded (stride 0) axis reduced to size 1.
Tensor unexpanded(const Tensor& tensor, DType dtype);

/// Whether every element, as a `T`, passes the test.
template <class T, class Test>
bool all_elements(const Tensor& tensor, const Test& test) {
  const Tensor elements = unexpanded(tensor, dtype_of<T>);
  return std::ranges::all_of(std::span(elements.data<T>(), elements.numel()), test);
}

/// The number of lines along the last axis; 0 if they are empty.
inline int64_t row_count(const Tensor& tensor) { return tensor.numel() == 0 ? 0 : tensor.numel() / tensor.size(-1); }

/// Null for an undefined tensor.
template <class T>
T* data_or_null(const Tensor& tensor) {
  return tensor.defined() ? tensor.data<T>() : nullptr;
}

/// Whether the fused kernels exist for `dtype`.
constexpr bool is_float_or_double(DType dtype) { return dtype == DType::float32 || dtype == DType::float64; }

/// Calls `visitor(float{})` or `visitor(double{})`.
template <class Visitor>
void visit_float_or_double(DType dtype, const Visitor& visitor) {
  if (dtype == DType::float64) {
    visitor(double{});
  } else {
    visitor(float{});
  }
}

/// Calls `visitor(T{})` with float, double or the `std::complex` of either.
template <class Visitor>
void visit_inexact(DType dtype, const Visitor& visitor) {
  visit_float_or_double(real_dtype(dtype), [&]<class T>(T real) {
    if (is_complex(dtype)) {
      visitor(std::complex<T>{});
    } else {
      visitor(real);
    }
  });
}

}  // namespace pullback::detail
