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
  template <std::floating_point T>
  constexpr Scalar(std::complex<T> value) : dtype_(DType::complex128), real_(value.real()), imag_(value.imag()) {}

  /// bool, int64, float64 or complex128; or uint64 for an integer that is too large for int64.
  constexpr DType dtype() const { return dtype_; }

  /// Throws if `T` is real and the number has an imaginary part.
  template <class T>
  constexpr T to() const {
    if constexpr (requires(T number) { number.imag(); }) {
      using Part = typename T::value_type;
      return dtype_ == DType::complex128 ? T(static_cast<Part>(real_), static_cast<Part>(imag_)) : T(to<Part>());
    } else {
      return to_real<T>();
    }
  }

 private:
  template <class T>
  constexpr T to_real() const {
    if (imag_ != 0) [[unlikely]] {
      if constexpr (std::is_same_v<T, bool>) return true;
      refuse_imaginary_part();
    }
    if (dtype_ == DType::uint64) return static_cast<T>(static_cast<uint64_t>(integer_));
    const bool is_whole = dtype_ == DType::int64 || dtype_ == DType::boolean;
    return is_whole ? static_cast<T>(integer_) : static_cast<T>(real_);
  }
  [[noreturn, gnu::cold]] void refuse_imaginary_part() const;

  DType dtype_;
  union {
    int64_t integer_;
    double real_;
  };
  double imag_ = 0;
};

/// The dtype of floating-point tensors made without one. It starts as float32.
DType default_dtype();
void set_default_dtype(DType dtype);

/// The dtype of a tensor that is made from a number of `dtype`: bool, int64, the default floating-point dtype, or the
/// complex dtype that goes with that.
inline DType dtype_for_number(DType dtype) {
  if (is_complex(dtype)) return complex_dtype(default_dtype());
  return is_floating(dtype) ? default_dtype() : dtype == DType::uint64 ? DType::int64 : dtype;
}

}  // namespace pullback
