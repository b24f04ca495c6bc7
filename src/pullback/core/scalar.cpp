#include "pullback/core/scalar.h"

#include <atomic>

#include "pullback/base/error.h"

namespace pullback {
namespace {

constinit std::atomic<DType> default_floating_dtype = DType::float32;

}  // namespace

void Scalar::refuse_imaginary_part() const {
  fail("value ({}{:+}j) cannot be converted to a real type without overflow", real_, imag_);
}

DType default_dtype() { return default_floating_dtype.load(std::memory_order_relaxed); }

void set_default_dtype(DType dtype) {
  check<TypeError>(is_floating(dtype), "only floating-point types are supported as the default type, got {}", dtype);
  default_floating_dtype = dtype;
}

}  // namespace pullback
