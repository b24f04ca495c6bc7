// What a trace needs to know of a tensor.
#pragma once

#include "pullback/core/tensor.h"
#include "pullback/sym/shape_math.h"

namespace pullback::capture {

/// Some elements of a storage. It borrows all that it refers to, and so is much cheaper to make than a tensor.
struct Elements {
  static Elements of(const Tensor& tensor) {
    return {tensor.impl()->storage.get(), &tensor.geometry(), tensor.dtype()};
  }

  int64_t offset() const { return geometry->offset.value() + shift; }
  /// The offset as a trace counts it, in which each part of a complex number is an element.
  int64_t traced_offset() const { return offset() * (is_complex(dtype) ? 2 : 1); }
  /// The bytes from the first element to the last.
  int64_t spanned_bytes() const { return memory_span(geometry->shape, geometry->strides).value() * item_size(dtype); }

  detail::Storage* storage = nullptr;  ///< Null for none.
  const Geometry* geometry = nullptr;
  DType dtype{};
  int64_t shift = 0;  ///< Is added to the geometry's offset.
};

}  // namespace pullback::capture
