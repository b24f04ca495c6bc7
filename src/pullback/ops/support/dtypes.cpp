#include "pullback/ops/support/dtypes.h"

#include <cmath>

namespace pullback::detail {

void check_fits(Scalar value, DType dtype) {
  if (dtype == DType::boolean) return;
  if (is_complex(dtype)) {
    const auto both = value.to<std::complex<double>>();
    for (const double part : {both.real(), both.imag()}) check_fits(part, real_dtype(dtype));
    return;
  }
  const auto number = value.to<double>();
  const bool fits = visit_dtype(dtype, [&]<class T>(T) {
    if constexpr (std::is_same_v<T, bool> || is_complex(dtype_of<T>)) {
      return true;
    } else if constexpr (std::is_integral_v<T>) {
      if (value.dtype() == DType::uint64) return std::is_same_v<T, uint64_t>;
      // An unsigned type takes small negative numbers, which wrap.
      const auto highest = static_cast<double>(std::numeric_limits<T>::max());
      if (is_floating(value.dtype()) && sizeof(T) == 8) return number >= -0x1p63 && number < highest;
      return number >= -highest - 1 && number <= highest;
    } else {
      return !std::isfinite(number) || std::isfinite(static_cast<double>(static_cast<T>(number)));
    }
  });
  check(fits, "value {} cannot be converted to type {} without overflow", number, dtype);
}

}  // namespace pullback::detail
