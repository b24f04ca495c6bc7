// Element types, their properties, and how two of them combine.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "pullback/base/half.h"

namespace pullback {

enum class DType : uint8_t { boolean, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64 };

inline constexpr std::array kAllDTypes = {
    DType::boolean, DType::uint8,   DType::int8,     DType::int16,   DType::int32,
    DType::int64,   DType::float16, DType::bfloat16, DType::float32, DType::float64};

/// Ordered so that a value of one kind can stand for a value of any later kind.
enum class DTypeKind : uint8_t { boolean, integer, floating };

/// Calls `visitor(T{})` with the C++ type `T` of `dtype`.
template <class Visitor>
constexpr decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::boolean: return visitor(bool{});
    case DType::uint8: return visitor(uint8_t{});
    case DType::int8: return visitor(int8_t{});
    case DType::int16: return visitor(int16_t{});
    case DType::int32: return visitor(int32_t{});
    case DType::int64: return visitor(int64_t{});
    case DType::float16: return visitor(Float16{});
    case DType::bfloat16: return visitor(BFloat16{});
    case DType::float32: return visitor(float{});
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

constexpr int64_t item_size(DType dtype) {
  constexpr std::array<int8_t, kAllDTypes.size()> kSizes = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
  return kSizes[static_cast<size_t>(dtype)];
}

/// PyTorch's name for the dtype, without the `torch.`.
constexpr std::string_view to_string(DType dtype) {
  constexpr std::array<std::string_view, kAllDTypes.size()> kNames = {
      "bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"};
  return kNames[static_cast<size_t>(dtype)];
}

constexpr bool is_floating(DType dtype) { return dtype >= DType::float16; }
constexpr bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

constexpr DTypeKind kind_of(DType dtype) {
  if (dtype == DType::boolean) return DTypeKind::boolean;
  return is_floating(dtype) ? DTypeKind::floating : DTypeKind::integer;
}

/// Whether a result of dtype `from` may be written to a tensor of dtype `to`.
constexpr bool can_cast(DType from, DType to) { return kind_of(from) <= kind_of(to); }

/// The smallest dtype of the higher kind that is as wide as each argument of that kind.
constexpr DType promote_types(DType a, DType b) {
  const DType low = a < b ? a : b;
  const DType high = a < b ? b : a;
  if (low == DType::uint8 && high == DType::int8) return DType::int16;
  if (low == DType::float16 && high == DType::bfloat16) return DType::float32;
  return high;
}

/// The type in which kernels compute values of `dtype`: float32, float64 or int64.
constexpr DType compute_dtype(DType dtype) {
  if (!is_floating(dtype)) return DType::int64;
  return dtype == DType::float64 ? DType::float64 : DType::float32;
}

}  // namespace pullback
