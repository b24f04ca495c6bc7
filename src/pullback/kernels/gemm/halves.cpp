// Products of halves on one thread. Blocks of both operands are widened as they are packed, and summed in float32.
#include "pullback/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/gemm/halves.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "pullback/kernels/gemm/backends.h"
#include "pullback/kernels/gemm/blocked-inl.h"
#include "pullback/kernels/gemm/fixed_point-inl.h"
#include "pullback/kernels/simd/dispatch.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

// These bound the float32 sums of a block of the result.
constexpr int64_t kMostSummedRows = 768;
constexpr int64_t kMostSummedColumns = 1024;
/// A deeper layer would leave fewer bits to each integer of `FixedPointLayer`.
constexpr int64_t kMostWidenedTerms = 512;

/// Has the members of `FixedPointLayer`.
struct FloatLayer {
  static void round_rows(Matrix<const float> /*a*/, int64_t /*rows*/, int64_t /*terms*/) {}
  static void multiply(const Product<float>& p, Lookahead& lookahead) {
    multiply_strips(p, 0, p.m, p.k * kPanelWidth<float>, lookahead);
  }
};

template <class H>
void round_row(float* sums, int64_t count, const H* bias, bool accumulate, H* out) {
  for (const H* added : {bias, accumulate ? static_cast<const H*>(out) : nullptr}) {
    if (added == nullptr) continue;
#pragma omp simd
    for (int64_t j = 0; j < count; ++j) sums[j] += static_cast<float>(added[j]);
  }
  int64_t done = 0;
  if constexpr (std::is_same_v<H, Float16> && HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) {
    const hn::ScalableTag<float> wide;
    const hn::Rebind<hwy::float16_t, decltype(wide)> narrow;
    for (; done + kVectorSize<float> <= count; done += kVectorSize<float>)
      hn::StoreU(
          hn::DemoteTo(narrow, hn::Load(wide, sums + done)), narrow, reinterpret_cast<hwy::float16_t*>(out + done));
  }
#pragma omp simd
  for (int64_t j = done; j < count; ++j) out[j].bits = H(sums[j]).bits;
}

/// The sizes of the blocks into which a product is cut.
struct HalfBlocks {
  HalfBlocks(int64_t m, int64_t n, int64_t k)
      : rows(even_block(m, kMostSummedRows, kTileRows)),
        columns(even_block(n, kMostSummedColumns, kPanelWidth<float>)),
        terms(even_block(k, kMostWidenedTerms, kCacheLineSize<float>)),
        packed_columns(even_block(columns, kPackedBlockBytes / span_bytes<float>(terms, 1), kPanelWidth<float>)) {}

  int64_t rows;
  int64_t columns;
  int64_t terms;
  int64_t packed_columns;
};

/// Computes a product that is no larger than one block of rows and columns. If it has needed rows, `m` is their number.
template <class H, class Layer>
void multiply_half_block(const Product<H>& p, const Needed& needed, const HalfBlocks& blocks, Layer& multiplier) {
  constexpr int64_t kWidth = kPanelWidth<float>;
  const int64_t row_stride = spread_stride<float>(blocks.terms), sum_stride = spread_stride<float>(pad_to(p.n, kWidth));
  const Scratch<float> rows(p.m * row_stride), panels(blocks.terms * blocks.packed_columns), sums(p.m * sum_stride);
  const Matrix<const float> a = {rows.data(), row_stride, 1}, b = {panels.data(), kWidth, 1};
  for (int64_t l = 0; l < p.k; l += blocks.terms) {
    const auto [layer, own] = product_layer(p, needed, l, blocks.terms);
    copy_padded(layer.a, p.m, layer.k, rows.data(), row_stride, own.rows.empty() ? own.terms : own.rows);
    multiplier.round_rows(a, p.m, layer.k);
    for (int64_t j = 0; j < p.n; j += blocks.packed_columns) {
      const Product<H> block = product_columns(layer, j, blocks.packed_columns);
      const Product<H> next = product_columns(layer, j + block.n, blocks.packed_columns);
      const int64_t padded = pad_to(block.n, kWidth);
      if (padded > block.n) std::fill_n(&panels[(padded - kWidth) * layer.k], kWidth * layer.k, 0.0F);
      pack_panels(block.b, layer.k, block.n, panels.data(), own.terms);
      const Product<float> wide = {p.m, padded, layer.k, a, b, &sums[j], sum_stride, nullptr, l > 0};
      Lookahead lookahead(next.b, own.terms.empty() ? next.k : 0, next.n, count_advances(wide));
      multiplier.multiply(wide, lookahead);
    }
  }
  for (int64_t i = 0; i < p.m; ++i)
    round_row(&sums[i * sum_stride], p.n, p.bias, p.accumulate, p.out + picked(needed.rows, i) * p.out_row_stride);
}

template <class H>
void multiply_halves(const Product<H>& p, const Needed& needed) {
  const int64_t m = needed.rows.empty() ? p.m : std::ssize(needed.rows);
  const HalfBlocks blocks(m, p.n, p.k);
  const auto multiply_with = [&](auto multiplier) HWY_ATTR {
    for (int64_t i = 0; i < m; i += blocks.rows) {
      const Product<H> band = product_rows(p, needed.rows.empty() ? i : 0, std::min(blocks.rows, m - i));
      const Needed own = {needed.rows.empty() ? Picks() : needed.rows.subspan(i, band.m), needed.terms};
      for (int64_t j = 0; j < p.n; j += blocks.columns)
        multiply_half_block(product_columns(band, j, blocks.columns), own, blocks, multiplier);
    }
  };
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  // With a smaller size, rounding the operands would cost what the integers gain.
  constexpr int64_t kLeastFixedPointSize = 64;
  if (std::is_same_v<H, BFloat16> && std::min({m, p.n, p.k}) >= kLeastFixedPointSize && has_fast_fixed_point())
    return multiply_with(FixedPointLayer(blocks.rows, blocks.packed_columns, blocks.terms));
#endif
  multiply_with(FloatLayer());
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

template <class H>
void widened_gemm(const Product<H>& product, const Needed& needed) {
  PULLBACK_DISPATCH(multiply_halves<H>)(product, needed);
}

template void widened_gemm(const Product<BFloat16>&, const Needed&);
template void widened_gemm(const Product<Float16>&, const Needed&);

}  // namespace pullback::kernels
#endif
