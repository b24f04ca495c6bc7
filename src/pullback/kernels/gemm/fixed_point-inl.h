// Products of bfloat16 values in 16-bit integers, whose multiply-adds take twice as many terms as those of float32.
//
// Each line of a layer is scaled by a power of two, to a 2-norm just under 2^15. No sum can then overflow, and an
// element of at least 2^7 keeps all its bits, as most do. Rounding the rest gives a sum an error of at most about 2^13.
// Two checks send to float32 what that would harm. One refuses a line that is not finite, or whose norm comes from a
// few outliers. The other refuses a tile in which a whole row or column of sums is too small beside that error.
#if defined(PULLBACK_KERNELS_GEMM_FIXED_POINT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_GEMM_FIXED_POINT_INL_H_
#undef PULLBACK_KERNELS_GEMM_FIXED_POINT_INL_H_
#else
#define PULLBACK_KERNELS_GEMM_FIXED_POINT_INL_H_
#endif

#include <algorithm>
#include <cstring>

#include "pullback/base/scratch.h"
#include "pullback/kernels/gemm/blocked-inl.h"
#include "pullback/kernels/packed/vnni.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

/// Without VNNI, AVX-512 needs two instructions on the ports of one float32 multiply-add, and gains nothing.
inline bool has_fast_fixed_point() {
  static const bool is_fast = HWY_TARGET == HWY_AVX2 || has_avx512_vnni();
  return is_fast;
}

/// The compiler keeps a tile of these in registers, but not one of Highway's vectors that assembly writes.
using PairSums [[gnu::vector_size(kVectorSize<int32_t> * sizeof(int32_t))]] = int32_t;

// This is assembly because VNNI is outside of the target, and because the compiler would reorder the integer sums and
// then run out of registers.
HWY_INLINE PairSums add_pair_products(PairSums sums, PairSums a, PairSums b) {
#if HWY_TARGET == HWY_AVX3
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#else
  PairSums products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sums), "=&x"(products) : "x"(a), "x"(b));
#endif
  return sums;
}

/// Writes the sums of one tile, row by row. Each lane of the panel `b` holds a pair of terms.
inline HWY_NOINLINE void sum_pair_products(const int16_t* a, int64_t stride, const int32_t* b, int64_t pairs,
                                           int32_t* to) {
  PairSums sums[kTileRows][kTileVectors];
#pragma GCC unroll 8
  for (auto& row : sums) {
#pragma GCC unroll 4
    for (PairSums& sum : row) sum = PairSums{};
  }
  do {
    PairSums b_row[kTileVectors];
#pragma GCC unroll 4
    for (PairSums& pairs_of_b : b_row) {
      pairs_of_b = *reinterpret_cast<const PairSums*>(b);
      b += kVectorSize<int32_t>;
    }
#pragma GCC unroll 8
    for (int i = 0; i < kTileRows; ++i) {
      int32_t pair = 0;
      std::memcpy(&pair, a + i * stride, sizeof pair);
#pragma GCC unroll 4
      for (int j = 0; j < kTileVectors; ++j) sums[i][j] = add_pair_products(sums[i][j], PairSums{} + pair, b_row[j]);
    }
    a += 2;
  } while (--pairs > 0);
#pragma GCC unroll 8
  for (int i = 0; i < kTileRows; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < kTileVectors; ++j) reinterpret_cast<PairSums*>(to)[i * kTileVectors + j] = sums[i][j];
  }
}

/// Multiplies layers whose operands have been widened to float32: contiguous rows of a, and panels of b.
class FixedPointLayer {
 public:
  FixedPointLayer(int64_t most_rows, int64_t most_columns, int64_t most_terms)
      : row_stride_(spread_stride<int16_t>(most_terms)),
        rows_(pad_to(most_rows, kTileRows) * row_stride_),
        row_units_(pad_to(most_rows, kTileRows)),
        panels_(pad_to(most_columns, kWidth) * count_steps(most_terms, 2)),
        column_units_(pad_to(most_columns, kWidth)) {}

  /// Takes the rows for the products that follow. They must be padded with zeros to a whole number of vectors.
  void round_rows(Matrix<const float> a, int64_t rows, int64_t terms) {
    const hn::Rebind<int16_t, FloatTag> narrow;
    for (int64_t i = 0; i < pad_to(rows, kTileRows); ++i) {
      // The last strip is filled with copies of its last row, so that there is one kind of tile.
      const float* const row = corner(a, std::min(i, rows - 1), 0).data;
      Norms norms;
      for (int64_t l = 0; l < terms; l += kLanes) norms.add(hn::Load(kFloats, row + l));
      const Floats unit = Norms{hn::SumOfLanes(kFloats, norms.sum), hn::SumOfLanes(kFloats, norms.squares)}.unit();
      row_units_[i] = hn::GetLane(unit);
      const Floats scale = scale_for(unit);
      for (int64_t l = 0; l < terms; l += kLanes)
        hn::Store(hn::DemoteTo(narrow, rounded(row + l, scale)), narrow, &rows_[i * row_stride_ + l]);
    }
  }

  /// Computes a product whose a was given to `round_rows`, and whose b is panels. Its `n` must fill them.
  void multiply(const Product<float>& p, Lookahead& lookahead) {
    const int64_t pairs = count_steps(p.k, 2);
    for (int64_t j = 0; j < p.n; j += kLanes) round_columns(p, j);
    for (int64_t i = 0; i < p.m; i += kTileRows) {
      const Product<float> strip = product_rows(p, i, kTileRows);
      const bool is_fit = !is_refused(&row_units_[i], kTileRows);
      for (int64_t j = 0; j < p.n; j += kWidth) {
        Product<float> tile = product_columns(strip, j, kWidth);
        if (is_fit && !is_refused(&column_units_[j], kWidth) && try_tile(tile, i, j, pairs, lookahead)) continue;
        tile.b.data = p.b.data + j * p.k;
        multiply_strips(tile, 0, tile.m, 0, lookahead);
      }
    }
  }

 private:
  using FloatTag = hn::ScalableTag<float>;
  using IntTag = hn::ScalableTag<int32_t>;
  using Floats = hn::Vec<FloatTag>;
  using Ints = hn::Vec<IntTag>;
  static constexpr FloatTag kFloats = {};
  static constexpr IntTag kInts = {};
  static constexpr int64_t kLanes = kVectorSize<float>, kWidth = kPanelWidth<float>;

  /// A sum of this size carries the error of the integers as bfloat16 carries that of its own rounding.
  static constexpr int32_t kLeastSafeSum = 1 << 22;

  /// The 1-norm and the squared 2-norm of a line in each lane.
  struct Norms {
    Floats sum;
    Floats squares;

    HWY_INLINE Norms() : sum(hn::Zero(kFloats)), squares(sum) {}
    HWY_INLINE Norms(Floats of_sizes, Floats of_squares) : sum(of_sizes), squares(of_squares) {}

    HWY_INLINE void add(Floats x) {
      sum = hn::Add(sum, hn::Abs(x));
      squares = hn::MulAdd(x, x, squares);
    }

    /// What the integer 1 stands for. It is 0 for a line of zeros, and -1 for a line that is refused.
    HWY_INLINE Floats unit() const {
      const Floats norm = hn::Sqrt(squares);
      // Within these bounds no square that matters underflows, and neither does a product of two units.
      const auto is_in_range =
          hn::And(hn::Gt(norm, hn::Set(kFloats, 0x1p-40F)), hn::Lt(norm, hn::Set(kFloats, 0x1p40F)));
      // The square of the norms' ratio is about the number of elements that carry the line.
      const auto is_broad = hn::Ge(sum, hn::Mul(norm, hn::Set(kFloats, 4)));
      const Floats power = hn::And(norm, hn::Inf(kFloats));
      const Floats unit = hn::IfThenElse(
          hn::And(is_in_range, is_broad), hn::Mul(power, hn::Set(kFloats, 0x1p-14F)), hn::Set(kFloats, -1));
      return hn::IfThenZeroElse(hn::Eq(sum, hn::Zero(kFloats)), unit);
    }
  };

  static HWY_INLINE Floats scale_for(Floats unit) {
    return hn::IfThenElseZero(hn::Gt(unit, hn::Zero(kFloats)), hn::Div(hn::Set(kFloats, 1), unit));
  }

  static HWY_INLINE Ints rounded(const float* from, Floats scale) {
    return hn::NearestInt(hn::Mul(hn::Load(kFloats, from), scale));
  }

  static HWY_INLINE bool is_refused(const float* units, int64_t count) {
    float least = 0;
#pragma omp simd reduction(min : least)
    for (int64_t i = 0; i < count; ++i) least = units[i] < least ? units[i] : least;
    return least < 0;
  }

  /// Rounds one vector of columns. Each lane of the result holds two consecutive terms.
  void round_columns(const Product<float>& p, int64_t column) {
    const int64_t left = column - column % kWidth;
    const float* from = p.b.data + left * p.k + column % kWidth;
    int32_t* to = &panels_[left * count_steps(p.k, 2) + column % kWidth];
    Norms even, odd;
    for (int64_t l = 0; l < p.k; l += 2) {
      even.add(hn::Load(kFloats, from + l * kWidth));
      if (l + 1 < p.k) odd.add(hn::Load(kFloats, from + (l + 1) * kWidth));
    }
    const Floats unit = Norms(hn::Add(even.sum, odd.sum), hn::Add(even.squares, odd.squares)).unit();
    hn::Store(unit, kFloats, &column_units_[column]);
    const Floats scale = scale_for(unit);
    for (int64_t l = 0; l < p.k; l += 2, from += 2 * kWidth, to += kWidth) {
      const Ints high = l + 1 < p.k ? hn::ShiftLeft<16>(rounded(from + kWidth, scale)) : hn::Zero(kInts);
      hn::Store(hn::Or(high, hn::And(rounded(from, scale), hn::Set(kInts, 0xFFFF))), kInts, to);
    }
  }

  /// Returns false, having written nothing, if the sums are too small.
  HWY_NOINLINE bool try_tile(const Product<float>& tile, int64_t row, int64_t column, int64_t pairs,
                             Lookahead& lookahead) const {
    for (int64_t l = 0; l < tile.k; l += kTermsPerAdvance) lookahead.advance();
    for (int64_t i = 0; i < tile.m; ++i) {
      for (int64_t j = 0; j < kWidth; j += kCacheLineSize<float>) hwy::Prefetch(tile.out + i * tile.out_row_stride + j);
    }
    HWY_ALIGN int32_t sums[kTileRows * kWidth];
    sum_pair_products(&rows_[row * row_stride_], row_stride_, &panels_[column * pairs], pairs, sums);
    if (!is_safe(sums, row, column)) return false;
    for (int64_t i = 0; i < tile.m; ++i) {
      float* const out = tile.out + i * tile.out_row_stride;
#pragma GCC unroll 4
      for (int64_t j = 0; j < kWidth; j += kLanes) {
        const Floats unit =
            hn::Mul(hn::Set(kFloats, row_units_[row + i]), hn::Load(kFloats, &column_units_[column + j]));
        const Floats before = tile.accumulate ? hn::Load(kFloats, out + j) : hn::Zero(kFloats);
        hn::Store(
            hn::MulAdd(hn::ConvertTo(kFloats, hn::Load(kInts, sums + i * kWidth + j)), unit, before), kFloats, out + j);
      }
    }
    return true;
  }

  /// Whether each row and each column of a tile has a large sum, or comes from a line of zeros.
  HWY_INLINE bool is_safe(const int32_t* sums, int64_t row, int64_t column) const {
    const Ints least = hn::Set(kInts, kLeastSafeSum);
    Ints columns[kTileVectors];
#pragma GCC unroll 4
    for (int j = 0; j < kTileVectors; ++j) {
      const Ints units = hn::BitCast(kInts, hn::Load(kFloats, &column_units_[column + j * kLanes]));
      columns[j] = hn::IfThenElseZero(hn::Eq(units, hn::Zero(kInts)), least);
    }
    bool safe = true;
#pragma GCC unroll 8
    for (int i = 0; i < kTileRows; ++i) {
      Ints largest = hn::Zero(kInts);
#pragma GCC unroll 4
      for (int j = 0; j < kTileVectors; ++j) {
        const Ints size = hn::Abs(hn::Load(kInts, sums + i * kWidth + j * kLanes));
        largest = hn::Max(largest, size);
        columns[j] = hn::Max(columns[j], size);
      }
      safe &= row_units_[row + i] == 0 || !hn::AllTrue(kInts, hn::Lt(largest, least));
    }
#pragma GCC unroll 4
    for (const Ints& largest : columns) safe &= hn::AllFalse(kInts, hn::Lt(largest, least));
    return safe;
  }

  int64_t row_stride_;
  Scratch<int16_t> rows_;
  Scratch<float> row_units_;
  Scratch<int32_t> panels_;
  Scratch<float> column_units_;
};

#endif

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
