#include "pullback/kernels/loops/convert.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "pullback/kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/loops/convert.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

/// Highway's portable conversions of float16 do not round to nearest.
constexpr bool kConvertsFloat16 = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

template <class To, class From>
To convert_value(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (is_complex(dtype_of<To>) && is_complex(dtype_of<From>)) {
    return To(value);
  } else if constexpr (is_complex(dtype_of<To>)) {
    return To(convert_value<typename To::value_type>(value));
  } else if constexpr (is_complex(dtype_of<From>)) {
    return std::is_same_v<To, bool> ? convert_value<To>(value != From()) : convert_value<To>(value.real());
  } else if constexpr (is_half(dtype_of<From>)) {
    return convert_value<To>(static_cast<float>(value));
  } else if constexpr (is_half(dtype_of<To>)) {
    return To(static_cast<float>(value));
  } else if constexpr (kind_of(dtype_of<To>) == DTypeKind::integer && std::is_floating_point_v<From>) {
    // C++ leaves the conversion of NaN and of values out of range undefined. Here they get the result that x86 gives.
    if (std::is_same_v<To, uint64_t> && value >= From{0x1p63} && value < From{0x1p64}) return static_cast<To>(value);
    const bool fits = std::abs(value) < From{0x1p63};
    return static_cast<To>(fits ? static_cast<int64_t>(value) : std::numeric_limits<int64_t>::min());
  } else {
    return static_cast<To>(value);
  }
}

/// A bool is read as a byte, because the compiler vectorises those loads, and because borrowed memory may hold any
/// nonzero byte for true.
template <class To, class From>
HWY_INLINE To convert_element(const From* element) {
  if constexpr (std::is_same_v<From, bool> && !std::is_same_v<To, bool>) {
    const uint8_t byte = *reinterpret_cast<const uint8_t*>(element);
    return convert_value<To>(static_cast<uint8_t>(byte != 0));
  } else {
    return convert_value<To>(*element);
  }
}

/// Converts whole vectors for the pairs of dtypes that the compiler cannot vectorise itself, and returns how many
/// elements it has done.
template <class To, class From>
int64_t convert_vectors(int64_t count, To* to, const From* from) {
  [[maybe_unused]] const hn::ScalableTag<float> wide;
  [[maybe_unused]] const hn::Rebind<hwy::float16_t, decltype(wide)> narrow;
  [[maybe_unused]] constexpr int64_t kLanes = hn::MaxLanes(wide);
  int64_t i = 0;
  if constexpr (kConvertsFloat16 && std::is_same_v<To, float> && std::is_same_v<From, Float16>) {
    for (; i + kLanes <= count; i += kLanes)
      hn::StoreU(
          hn::PromoteTo(wide, hn::LoadU(narrow, reinterpret_cast<const hwy::float16_t*>(from + i))), wide, to + i);
  } else if constexpr (kConvertsFloat16 && std::is_same_v<To, Float16> && std::is_same_v<From, float>) {
    for (; i + kLanes <= count; i += kLanes)
      hn::StoreU(hn::DemoteTo(narrow, hn::LoadU(wide, from + i)), narrow, reinterpret_cast<hwy::float16_t*>(to + i));
  }
  return i;
}

/// Replaces glibc's `memcpy`, which on AMD processors is very slow when the two addresses are nearly equal modulo a
/// page.
HWY_INLINE void copy_bytes(int64_t count, uint8_t* to, const uint8_t* from) {
  const hn::ScalableTag<uint8_t> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    const auto first = hn::LoadU(d, from + i), second = hn::LoadU(d, from + i + kLanes);
    hn::StoreU(first, d, to + i);
    hn::StoreU(second, d, to + i + kLanes);
  }
  if (i < count) std::memcpy(to + i, from + i, count - i);
}

/// Copies rows, or with `kRepeats` fills each with its one value, in the widest vectors that a row fills. The last
/// vector of a row overlaps the one before, so a short row costs neither a call nor a loop over its rest.
template <class Lane, bool kRepeats, int64_t kStep = hn::MaxLanes(hn::ScalableTag<Lane>())>
void move_rows_in_vectors(int64_t rows, int64_t columns, Matrix<void> to, Matrix<const void> from) {
  if constexpr (kStep > 1) {
    if (columns < kStep) return move_rows_in_vectors<Lane, kRepeats, kStep / 2>(rows, columns, to, from);
  }
  const hn::CappedTag<Lane, kStep> d;
  for (int64_t row = 0; row < rows; ++row) {
    Lane* const out = static_cast<Lane*>(to.data) + row * to.row_stride;
    const Lane* const in = static_cast<const Lane*>(from.data) + row * from.row_stride;
    Lane first;
    std::memcpy(&first, in, sizeof(first));
    const auto at = [&](int64_t i) HWY_ATTR { return kRepeats ? hn::Set(d, first) : hn::LoadU(d, in + i); };
    for (int64_t i = 0; i + kStep < columns; i += kStep) hn::StoreU(at(i), d, out + i);
    hn::StoreU(at(columns - kStep), d, out + columns - kStep);
  }
}

template <class To, class From>
void convert_contiguous(int64_t count, To* to, const From* from) {
  if constexpr (std::is_same_v<To, From>) {
    copy_bytes(count * sizeof(To), reinterpret_cast<uint8_t*>(to), reinterpret_cast<const uint8_t*>(from));
  } else {
    const int64_t done = convert_vectors(count, to, from);
#pragma omp simd
    for (int64_t i = done; i < count; ++i) to[i] = convert_element<To>(from + i);
  }
}

template <class T>
void fill_contiguous(int64_t count, T* to, T value) {
  // `memset` of whole cache lines need not read them first.
  constexpr int64_t kRun = 16, kLeastClearedBytes = 2048;
  using Bytes = std::array<uint8_t, sizeof(T)>;
  if (count * int64_t{sizeof(T)} >= kLeastClearedBytes && std::bit_cast<Bytes>(value) == Bytes{}) {
    std::memset(static_cast<void*>(to), 0, count * sizeof(T));
    return;
  }
  int64_t i = 0;
  for (; i + kRun <= count; i += kRun) {
#pragma GCC unroll 16
    for (int64_t j = 0; j < kRun; ++j) to[i + j] = value;
  }
  for (; i < count; ++i) to[i] = value;
}

template <class To, class From>
void convert_rows(int64_t rows, int64_t columns, const Matrix<void>& to, const Matrix<const void>& from) {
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
      fill_contiguous(columns, out, convert_element<To>(in));
    } else if (std::is_same_v<To, From> && vectorise && from_step == -1) {
#pragma omp simd
      for (int64_t i = 0; i < columns; ++i) out[i] = convert_value<To>(in[-i]);
    } else {
      for (int64_t i = 0; i < columns; ++i) out[i * to_step] = convert_element<To>(in + i * from_step);
    }
  }
}

constexpr int64_t kTransposedSide = 4;

/// Loads a square by columns and stores it by rows, which the compiler turns into a few shuffles.
template <class T>
void transpose_block(T* to, int64_t row_stride, const T* from, int64_t column_stride) {
  T columns[kTransposedSide][kTransposedSide];
#pragma GCC unroll 4
  for (int64_t j = 0; j < kTransposedSide; ++j) std::memcpy(columns[j], from + j * column_stride, sizeof(columns[j]));
#pragma GCC unroll 4
  for (int64_t i = 0; i < kTransposedSide; ++i) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < kTransposedSide; ++j) to[i * row_stride + j] = columns[j][i];
  }
}

/// Converts between equal dtypes, where short rows and transposition have fast paths.
template <class T>
void move_matrix(int64_t rows, int64_t columns, const Matrix<void>& to, const Matrix<const void>& from) {
  if constexpr (constexpr int64_t kLongestShortRow = 1024 / sizeof(T); sizeof(T) <= sizeof(uint64_t)) {
    using Lane = hwy::UnsignedFromSize<sizeof(T)>;
    if (to.column_stride == 1 && columns > 0 && columns <= kLongestShortRow) {
      if (from.column_stride == 0) return move_rows_in_vectors<Lane, true>(rows, columns, to, from);
      if (from.column_stride == 1) return move_rows_in_vectors<Lane, false>(rows, columns, to, from);
    }
  }
  if (to.column_stride != 1 || from.row_stride != 1 || from.column_stride <= 1)
    return convert_rows<T, T>(rows, columns, to, from);
  T* out = static_cast<T*>(to.data);
  const T* in = static_cast<const T*>(from.data);
  const int64_t row_stride = to.row_stride;
  const int64_t column_stride = from.column_stride;
  if (std::is_same_v<T, float> && std::min(rows, columns) >= simd::kSquareSide) {
    // The last square overlaps the one before it.
    for (int64_t next = 0; next < columns; next += simd::kSquareSide) {
      const int64_t j = std::min(next, columns - simd::kSquareSide);
      simd::rows_to_lanes(reinterpret_cast<const float*>(in + j * column_stride), column_stride, simd::kSquareSide,
                          rows, [=](int64_t i) { return reinterpret_cast<float*>(out + i * row_stride + j); });
    }
    return;
  }
  const int64_t whole_rows = rows - rows % kTransposedSide;
  const int64_t whole_columns = columns - columns % kTransposedSide;
  for (int64_t i = 0; i < whole_rows; i += kTransposedSide) {
    for (int64_t j = 0; j < whole_columns; j += kTransposedSide) {
      transpose_block(out + i * row_stride + j, row_stride, in + j * column_stride + i, column_stride);
    }
  }
  if (whole_columns < columns) {
    convert_rows<T, T>(whole_rows, columns - whole_columns, {out + whole_columns, row_stride, 1},
                       {in + whole_columns * column_stride, 1, column_stride});
  }
  if (whole_rows < rows) {
    convert_rows<T, T>(rows - whole_rows, columns, {out + whole_rows * row_stride, row_stride, 1},
                       {in + whole_rows, 1, column_stride});
  }
}

template <class To>
constexpr std::array<Converter, kAllDTypes.size()> converters_to() {
  std::array<Converter, kAllDTypes.size()> row{};
  for (const DType from : kAllDTypes) {
    row[static_cast<size_t>(from)] = visit_dtype(from, []<class From>(From) -> Converter {
      return std::is_same_v<To, From> ? move_matrix<To> : convert_rows<To, From>;
    });
  }
  return row;
}

Converter choose_converter(DType to, DType from) {
  static constexpr auto kConverters = [] {
    std::array<std::array<Converter, kAllDTypes.size()>, kAllDTypes.size()> table{};
    for (const DType each : kAllDTypes)
      table[static_cast<size_t>(each)] = visit_dtype(each, []<class To>(To) { return converters_to<To>(); });
    return table;
  }();
  return kConverters[static_cast<size_t>(to)][static_cast<size_t>(from)];
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

Converter converter(DType to, DType from) { return PULLBACK_DISPATCH(choose_converter)(to, from); }

}  // namespace pullback::kernels
#endif
