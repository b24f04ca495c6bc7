// Blocks of a product with a weight of floats, which is widened to float32 panels one block at a time.
#if defined(PULLBACK_KERNELS_PACKED_FLOAT_BLOCKS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_PACKED_FLOAT_BLOCKS_INL_H_
#undef PULLBACK_KERNELS_PACKED_FLOAT_BLOCKS_INL_H_
#else
#define PULLBACK_KERNELS_PACKED_FLOAT_BLOCKS_INL_H_
#endif

#include "pullback/base/half.h"
#include "pullback/kernels/packed/low_rank-inl.h"
#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// `T` is the weight's element. Each thread has its own.
template <class T>
class FloatBlocks {
 public:
  /// The panels of so many tiles take 192 KiB of the second-level cache.
  static constexpr int64_t kMostGroups = 12;

  FloatBlocks(const PackedProduct& p, int64_t groups)
      : p_(p), update_(p), panels_(streams() ? 0 : groups * kTileSize) {}

  void multiply(const PackedBlock& block, const PackedBlock& next) {
    const int64_t depth = block.depth(p_), panel_size = block.groups * kTileSide * kWidth;
    const Product<float> product{
        .m = block.rows,
        .n = block.columns(p_),
        .k = depth,
        .a = {p_.input + block.first_row * p_.depth() + block.first_group * kTileSide, p_.depth(), 1},
        .b = {panels_.data(), kWidth, 1},
        .out = block.out(p_),
        .out_row_stride = p_.width(),
        .bias = block.bias(p_),
        .accumulate = block.accumulates(p_)};
    if (streams()) {
      multiply_one_row(product, tile(block, 0));
    } else {
      for (int64_t group = 0; group < block.groups; ++group) {
        float* const panels = panels_.data() + group * kTileSide * kWidth;
        p_.transposed ? widen_transposed(tile(block, group), panels, panel_size)
                      : widen(tile(block, group), panels, panel_size);
      }
      multiply_panels(product, panel_size, next.lookahead(p_, count_advances(product)));
    }
    update_.add_to(block);
  }

 private:
  static constexpr int64_t kWidth = kPanelWidth<float>, kLanes = simd::kLanes<float>;
  static_assert(kTileSide % kWidth == 0);

  /// A single row uses each element once, so it reads the tiles in place.
  bool streams() const { return p_.rows == 1 && !p_.transposed; }

  const T* tile(const PackedBlock& block, int64_t group) const {
    return reinterpret_cast<const T*>(p_.weight.tile(block.tile_index(p_, group)));
  }

  static void widen(const T* tile, float* panels, int64_t panel_size) {
    for (int64_t k = 0; k < kTileSide; ++k) {
#pragma GCC unroll 16
      for (int64_t n = 0; n < kTileSide; n += kLanes) {
        float* const to = panels + n / kWidth * panel_size + k * kWidth + n % kWidth;
        hn::Store(load_as(simd::Tag<float>(), tile + k * kTileSide + n), simd::Tag<float>(), to);
      }
    }
  }

  static void widen_transposed(const T* tile, float* panels, int64_t panel_size) {
    constexpr int64_t kSide = hn::MaxLanes(SquareTag<float>());
    HWY_ALIGN float rows[kWidth * kTileSide];
    for (int64_t top = 0; top < kTileSide; top += kWidth, panels += panel_size) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < kWidth * kTileSide; i += kLanes) {
        hn::Store(load_as(simd::Tag<float>(), tile + top * kTileSide + i), simd::Tag<float>(), rows + i);
      }
      for (int64_t n = 0; n < kTileSide; n += kSide) {
#pragma GCC unroll 4
        for (int64_t k = 0; k < kWidth; k += kSide) {
          transpose_square(
              SquareTag<float>(), Lines<float>{rows + k * kTileSide, kTileSide}, n, panels + n * kWidth + k, kWidth);
        }
      }
    }
  }

  /// Adds the terms in the same order as `multiply_panels`, so a row has the same bits alone as among others.
  static void multiply_one_row(const Product<float>& p, const T* tiles) {
    constexpr int kVectors = kTileSide / kLanes;
    constexpr int64_t kAhead = 2048 / sizeof(T);
    const simd::Tag<float> d;
    simd::Vector<float> sums[1][kVectors];
#pragma GCC unroll 16
    for (int j = 0; j < kVectors; ++j) sums[0][j] = hn::Zero(d);
    for (int64_t k = 0; k < p.k; ++k, tiles += kTileSide) {
      const auto factor = hn::Set(d, p.a.data[k]);
#pragma GCC unroll 4
      for (int64_t n = 0; n < kTileSide; n += kCacheLineSize<T>) hwy::Prefetch(tiles + kAhead + n);
#pragma GCC unroll 16
      for (int j = 0; j < kVectors; ++j)
        sums[0][j] = hn::MulAdd(factor, load_as(simd::Tag<float>(), tiles + j * kLanes), sums[0][j]);
    }
    HWY_ALIGN float row[kTileSide];
    store_tile(sums, row, 0);
    store_ragged_tile(p, row, p.out, 1, 0, p.n);
  }

  const PackedProduct& p_;
  UpProjection update_;
  Scratch<float> panels_;
};

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
