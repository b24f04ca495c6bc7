#include "pullback/core/op/arg.h"

namespace pullback {

Arg::Arg(const Scalar& value) {
  switch (value.dtype()) {
    case DType::boolean: *this = value.to<bool>(); break;
    case DType::int64: *this = value.to<int64_t>(); break;
    case DType::uint64: *this = Arg(Kind::large_integer, value.to<int64_t>()); break;
    case DType::complex128: *this = Arg(Kind::complex, &value, 0); break;
    default: *this = value.to<double>();
  }
}

const Tensor& Arg::undefined_tensor() {
  static constinit const Tensor undefined;
  return undefined;
}

}  // namespace pullback
