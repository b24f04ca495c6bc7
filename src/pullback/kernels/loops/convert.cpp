#include "pullback/kernels/loops/convert.h"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

namespace pullback::kernels {
namespace {

template <class To, class From>
To convert_value(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (is_half(dtype_of<From>)) {
    return convert_value<To>(static_cast<float>(value));
  } else if constexpr (is_half(dtype_of<To>)) {
    return To(static_cast<float>(value));
  } else if constexpr (kind_of(dtype_of<To>) == DTypeKind::integer && std::is_floating_point_v<From>) {
    // C++ leaves NaN and values out of range undefined. They get what x86 gives them.
    const bool fits = std::abs(value) < From{0x1p63};
    return static_cast<To>(fits ? static_cast<int64_t>(value) : std::numeric_limits<int64_t>::min());
  } else {
    return static_cast<To>(value);
  }
}

template <class To, class From>
void convert_contiguous(int64_t count, To* to, const From* from) {
  if constexpr (std::is_same_v<To, From>) {
    std::memcpy(to, from, count * sizeof(To));
  } else {
    // The compiler vectorises loads of bytes, but not of bools.
    const auto* stored = reinterpret_cast<const std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>*>(from);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) to[i] = convert_value<To>(stored[i]);
  }
}

template <class T>
void fill_contiguous(int64_t count, T* to, T value) {
  std::array<T, 64 / sizeof(T)> line;
  line.fill(value);
  int64_t i = 0;
  for (; i + std::ssize(line) <= count; i += std::ssize(line)) std::memcpy(to + i, line.data(), sizeof(line));
  for (; i < count; ++i) to[i] = value;
}

template <class To, class From>
void convert_matrix(int64_t rows, int64_t columns, const Matrix<void>& to, const Matrix<const void>& from) {
  constexpr int64_t kShortestVectorRow = 8;
  const int64_t to_step = to.column_stride;
  const int64_t from_step = from.column_stride;
  const bool vectorise = to_step == 1 && columns >= kShortestVectorRow;
  for (int64_t row = 0; row < rows; ++row) {
    To* out = static_cast<To*>(to.data) + row * to.row_stride;
    const From* in = static_cast<const From*>(from.data) + row * from.row_stride;
    if (vectorise && from_step == 1) {
      convert_contiguous(columns, out, in);
    } else if (vectorise && from_step == 0) {
      fill_contiguous(columns, out, convert_value<To>(*in));
    } else {
      for (int64_t i = 0; i < columns; ++i) out[i * to_step] = convert_value<To>(in[i * from_step]);
    }
  }
}

constexpr auto kConverters = [] {
  std::array<std::array<Converter, kAllDTypes.size()>, kAllDTypes.size()> table{};
  for (const DType to : kAllDTypes) {
    for (const DType from : kAllDTypes) {
      table[static_cast<size_t>(to)][static_cast<size_t>(from)] = visit_dtype(to, [&]<class To>(To) {
        return visit_dtype(from, []<class From>(From) -> Converter { return convert_matrix<To, From>; });
      });
    }
  }
  return table;
}();

}  // namespace

Converter converter(DType to, DType from) { return kConverters[static_cast<size_t>(to)][static_cast<size_t>(from)]; }

}  // namespace pullback::kernels
