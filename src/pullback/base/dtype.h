// Element types, their properties, and how two of them combine.
#pragma once

#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "pullback/base/half.h"

namespace pullback {

/// The order means nothing, and no file holds these numbers.
enum class DType : uint8_t {
  boolean,
  uint8,
  int8,
  int16,
  int32,
  int64,
  float16,
  bfloat16,
  float32,
  float64,
  uint16,
  uint32,
  uint64,
  complex64,
  complex128
};

/// Ordered so that a value of one kind can stand for a value of any later kind.
enum class DTypeKind : uint8_t { boolean, integer, floating, complex };

namespace detail {

struct DTypeTraits {
  DType dtype;
  std::string_view name;
  DTypeKind kind;
  int8_t item_size;
  bool is_signed;
  int8_t digits;         ///< The dtype holds every integer from 0 to below 2^digits.
  int16_t max_exponent;  ///< Every finite value is below 2^max_exponent.
  DType compute;
};

// clang-format off
inline constexpr auto kDTypeTraits = std::to_array<DTypeTraits>({
    // dtype          name        kind                 size  signed  digits  exponent  compute
    {DType::boolean,  "bool",     DTypeKind::boolean,  1,    false,  1,      1,        DType::int64},
    {DType::uint8,    "uint8",    DTypeKind::integer,  1,    false,  8,      8,        DType::int64},
    {DType::int8,     "int8",     DTypeKind::integer,  1,    true,   7,      7,        DType::int64},
    {DType::int16,    "int16",    DTypeKind::integer,  2,    true,   15,     15,       DType::int64},
    {DType::int32,    "int32",    DTypeKind::integer,  4,    true,   31,     31,       DType::int64},
    {DType::int64,    "int64",    DTypeKind::integer,  8,    true,   63,     63,       DType::int64},
    {DType::float16,  "float16",  DTypeKind::floating, 2,    true,   11,     16,       DType::float32},
    {DType::bfloat16, "bfloat16", DTypeKind::floating, 2,    true,   8,      128,      DType::float32},
    {DType::float32,  "float32",  DTypeKind::floating, 4,    true,   24,     128,      DType::float32},
    {DType::float64,  "float64",  DTypeKind::floating, 8,    true,   53,     1024,     DType::float64},
    {DType::uint16,   "uint16",   DTypeKind::integer,  2,    false,  16,     16,       DType::int64},
    {DType::uint32,   "uint32",   DTypeKind::integer,  4,    false,  32,     32,       DType::int64},
    {DType::uint64,   "uint64",   DTypeKind::integer,  8,    false,  64,     64,       DType::uint64},
    {DType::complex64,  "complex64",  DTypeKind::complex, 8,  true,  24,     128,      DType::complex64},
    {DType::complex128, "complex128", DTypeKind::complex, 16, true,  53,     1024,     DType::complex128},
});
// clang-format on

constexpr const DTypeTraits& traits_of(DType dtype) { return kDTypeTraits[static_cast<size_t>(dtype)]; }

}  // namespace detail

inline constexpr auto kAllDTypes = [] {
  std::array<DType, detail::kDTypeTraits.size()> all{};
  for (size_t i = 0; i < all.size(); ++i) all[i] = detail::kDTypeTraits[i].dtype;
  return all;
}();

/// Calls `visitor(T{})` with the C++ type `T` of `dtype`.
template <class Visitor>
constexpr decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::boolean: return visitor(bool{});
    case DType::uint8: return visitor(uint8_t{});
    case DType::uint16: return visitor(uint16_t{});
    case DType::uint32: return visitor(uint32_t{});
    case DType::uint64: return visitor(uint64_t{});
    case DType::int8: return visitor(int8_t{});
    case DType::int16: return visitor(int16_t{});
    case DType::int32: return visitor(int32_t{});
    case DType::int64: return visitor(int64_t{});
    case DType::float16: return visitor(Float16{});
    case DType::bfloat16: return visitor(BFloat16{});
    case DType::float32: return visitor(float{});
    case DType::complex64: return visitor(std::complex<float>{});
    case DType::complex128: return visitor(std::complex<double>{});
    case DType::float64: break;
  }
  return visitor(double{});
}

/// The dtype whose elements are `T`.
template <class T>
inline constexpr DType dtype_of = [] {
  size_t i = 0;
  while (!visit_dtype(kAllDTypes.at(i), []<class U>(U) { return std::is_same_v<std::remove_const_t<T>, U>; })) ++i;
  return kAllDTypes[i];
}();

constexpr int64_t item_size(DType dtype) { return detail::traits_of(dtype).item_size; }

/// PyTorch's name for the dtype, without the `torch.`.
constexpr std::string_view to_string(DType dtype) { return detail::traits_of(dtype).name; }

constexpr DTypeKind kind_of(DType dtype) { return detail::traits_of(dtype).kind; }
constexpr bool is_floating(DType dtype) { return kind_of(dtype) == DTypeKind::floating; }
constexpr bool is_complex(DType dtype) { return dtype == DType::complex64 || dtype == DType::complex128; }
/// Floating or complex. Only these dtypes have gradients.
constexpr bool is_inexact(DType dtype) { return kind_of(dtype) >= DTypeKind::floating; }
constexpr bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }
constexpr bool is_signed(DType dtype) { return detail::traits_of(dtype).is_signed; }

/// The dtype of the real and imaginary parts of a complex dtype. Any other dtype stays as it is.
constexpr DType real_dtype(DType dtype) {
  if (dtype == DType::complex64) return DType::float32;
  return dtype == DType::complex128 ? DType::float64 : dtype;
}

/// The smallest complex dtype that holds the values of an inexact one.
constexpr DType complex_dtype(DType dtype) {
  return real_dtype(dtype) == DType::float64 ? DType::complex128 : DType::complex64;
}

/// The dtype in which kernels compute values of `dtype`: float32, float64 or int64. Only uint64 and the complex dtypes
/// are computed as themselves.
constexpr DType compute_dtype(DType dtype) { return detail::traits_of(dtype).compute; }

/// Whether a result of dtype `from` may be written to a tensor of dtype `to`.
constexpr bool can_cast(DType from, DType to) { return kind_of(from) <= kind_of(to); }

namespace detail {

/// Whether `wide` can represent every value of `narrow`.
constexpr bool holds_values_of(DType wide, DType narrow) {
  const DTypeTraits &outer = traits_of(wide), &inner = traits_of(narrow);
  return outer.kind >= inner.kind && (outer.is_signed || !inner.is_signed) && outer.digits >= inner.digits &&
         outer.max_exponent >= inner.max_exponent;
}

/// The smallest dtype that can represent every value of both. Throws if there is none.
DType smallest_holding_both(DType a, DType b);

}  // namespace detail

/// The dtype of the higher kind or, for two of one kind, the smallest that holds the values of both. It throws for
/// uint64 and a signed integer, which have none. A complex dtype widens to hold a floating one.
constexpr DType promote_types(DType a, DType b) {
  if (a == b) return a;
  if ((is_complex(a) || is_complex(b)) && (a == DType::float64 || b == DType::float64)) return DType::complex128;
  if (kind_of(a) > kind_of(b)) return a;
  return kind_of(b) > kind_of(a) ? b : detail::smallest_holding_both(a, b);
}

}  // namespace pullback
