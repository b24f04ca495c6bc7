#include "pullback/kernels/gemm/zeros.h"

#include <bit>
#include <cstring>
#include <limits>
#include <type_traits>

#include "pullback/base/parallel.h"

namespace pullback::kernels {
namespace {

/// With less work, or with less use of each element, looking for zeros could cost more than it saves.
constexpr double kLeastWorkToSkip = 1 << 20;
constexpr int64_t kLeastReuseToSkip = 48;
/// At least one line in this many must be skipped.
constexpr int64_t kRarestSkip = 16;
constexpr int64_t kSampledLines = 64;
constexpr int64_t kScannedPerThread = 1 << 16;

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 2, uint16_t, std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;

/// Whether `flags(bits)` is 0 for each element. It stops soon after one for which it is not.
template <class T, class Flags>
bool none_flagged(const T* line, int64_t length, const Flags& flags) {
  if (flags(std::bit_cast<BitsOf<T>>(line[0])) != 0) return false;
  for (int64_t first = 0, count = 16; first < length; first += count, count = std::min<int64_t>(4 * count, 1024)) {
    const int64_t end = std::min(first + count, length);
    BitsOf<T> any = 0;
#pragma omp simd reduction(| : any)
    for (int64_t i = first; i < end; ++i) {
      BitsOf<T> bits = 0;
      std::memcpy(&bits, line + i, sizeof bits);
      any |= flags(bits);
    }
    if (any != 0) return false;
  }
  return true;
}

template <class T>
bool is_all_zeros(const T* line, int64_t length) {
  return none_flagged(line, length, [](BitsOf<T> bits) -> BitsOf<T> { return bits << 1; });
}

template <class T>
bool is_all_finite(const T* line, int64_t length) {
  using Bits = BitsOf<T>;
  constexpr auto kExponent = std::bit_cast<Bits>(static_cast<T>(std::numeric_limits<float>::infinity()));
  constexpr Bits kSign = Bits{1} << (8 * sizeof(T) - 1);
  // Only an exponent of all ones carries into the sign.
  return none_flagged(
      line, length, [](Bits bits) -> Bits { return ((bits & kExponent) + (kSign - kExponent)) & kSign; });
}

/// The lines that cannot be skipped, or nothing if too few can. `has_zeros` is a quick test for a sample of them.
template <class HasZeros, class MaySkip>
std::vector<int32_t> lines_to_keep(int64_t count, int64_t length, const HasZeros& has_zeros, const MaySkip& may_skip) {
  if (count < kRarestSkip || count > std::numeric_limits<int32_t>::max()) return {};
  // Steps of the golden ratio spread the samples evenly, and fall in with no period of the data.
  int64_t found = 0;
  for (uint32_t i = 1; i <= kSampledLines && found * kRarestSkip < kSampledLines; ++i)
    found += has_zeros(static_cast<int64_t>(uint64_t{i * 0x9E3779B9U} * count >> 32));
  if (found * kRarestSkip < kSampledLines) return {};

  std::vector<int32_t> kept(count);
  parallel_for(count, count_steps(kScannedPerThread, length), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) kept[i] = may_skip(i) ? -1 : static_cast<int32_t>(i);
  });
  if (static_cast<int64_t>(std::erase(kept, -1)) * kRarestSkip < count) return {};
  if (kept.empty()) kept.push_back(0);
  return kept;
}

}  // namespace

template <class T, class B>
NonzeroParts find_nonzero_parts(const Product<T, B>& p) {
  if (static_cast<double>(p.m) * p.n * p.k < kLeastWorkToSkip || p.n < kLeastReuseToSkip) return {};
  if (p.a.column_stride == 1) {
    if (p.k < kLeastReuseToSkip) return {};
    const auto is_zero = [&](int64_t i) { return is_all_zeros(corner(p.a, i, 0).data, p.k); };
    const auto starts_with_zeros = [&](int64_t i) { return is_all_zeros(corner(p.a, i, 0).data, kLeastReuseToSkip); };
    return {.rows = lines_to_keep(p.m, p.k, starts_with_zeros, is_zero)};
  }
  if (p.a.row_stride != 1 || p.b.column_stride != 1 || p.m < kLeastReuseToSkip) return {};
  const auto starts_with_zeros = [&](int64_t l) {
    return is_all_zeros(corner(p.a, 0, l).data, kLeastReuseToSkip) ||
           is_all_zeros(corner(p.b, l, 0).data, kLeastReuseToSkip);
  };
  const auto adds_nothing = [&](int64_t l) {
    const T* const column = corner(p.a, 0, l).data;
    const B* const row = corner(p.b, l, 0).data;
    return is_all_zeros(column, p.m) ? is_all_finite(row, p.n) : is_all_zeros(row, p.n) && is_all_finite(column, p.m);
  };
  return {.terms = lines_to_keep(p.k, p.m + p.n, starts_with_zeros, adds_nothing)};
}

template NonzeroParts find_nonzero_parts(const Product<float>&);
template NonzeroParts find_nonzero_parts(const Product<double>&);
template NonzeroParts find_nonzero_parts(const Product<BFloat16>&);
template NonzeroParts find_nonzero_parts(const Product<Float16>&);
template NonzeroParts find_nonzero_parts(const Product<float, BFloat16>&);
template NonzeroParts find_nonzero_parts(const Product<float, Float16>&);

}  // namespace pullback::kernels
