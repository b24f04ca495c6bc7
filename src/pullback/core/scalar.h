// A single number whose type is known only at run time.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "pullback/base/dtype.h"

namespace pullback {

class Scalar {
 public:
  constexpr Scalar(bool value) : dtype_(DType::boolean), integer_(value ? 1 : 0) {}
  template <std::integral T>
  constexpr Scalar(T value) : dtype_(DType::int64), integer_(static_cast<int64_t>(value)) {
    if (std::is_unsigned_v<T> && integer_ < 0) dtype_ = DType::uint64;
  }
  template <std::floating_point T>
  constexpr Scalar(T value) : dtype_(DType::float64), real_(value) {}

  /// bool, int64 or float64; or uint64 for an integer that is too large for int64.
  constexpr DType dtype() const { return dtype_; }

  template <class T>
  constexpr T to() const {
    if (dtype_ == DType::uint64) return static_cast<T>(static_cast<uint64_t>(integer_));
    return dtype_ == DType::float64 ? static_cast<T>(real_) : static_cast<T>(integer_);
  }

 private:
  DType dtype_;
  union {
    int64_t integer_;
    double real_;
  };
};

/// The dtype of floating-point tensors made without one. It starts as float32.
DType default_dtype();
void set_default_dtype(DType dtype);

/// The dtype of a tensor that is made from a number of `dtype`: bool, int64, or the default floating-point dtype.
inline DType dtype_for_number(DType dtype) {
  return is_floating(dtype) ? default_dtype() : dtype == DType::uint64 ? DType::int64 : dtype;
}

}  // namespace pullback
