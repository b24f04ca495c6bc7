// A product has two stages. The first goes over the rows: it quantises them, and projects them for a low-rank update.
// The second goes over strips of the result, each as wide as a tile, so that every tile is read and expanded once.
#include "pullback/kernels/packed/product.h"

#include "pullback/base/parallel.h"
#include "pullback/kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/packed/product.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/packed/float_blocks-inl.h"
#include "pullback/kernels/packed/input_group-inl.h"
#include "pullback/kernels/packed/integer_blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

/// A few microseconds of multiply-adds, which is what it takes to start a thread.
constexpr int64_t kWorkPerThread = 1 << 17;

/// Threads share out rows in bands of this many.
constexpr int64_t kBandRows = kTileRows;

HWY_FLATTEN void quantise_rows(const PackedProduct& p, int64_t first, int64_t count, const QuantisedRows& out) {
  const AxisFactors factors = p.term_factors();
  for (int64_t i = first; i < first + count; ++i) {
    const float* const row = p.input + i * p.depth();
    quantise_row(row, factors.scales, p.depth(), out.groups + i, p.rows);
    out.common[i] =
        simd::sum<float>(p.depth(), [&](auto at) HWY_ATTR { return hn::Mul(at.load(row), at.load(factors.common)); });
  }
}

/// `quantised` is null for a weight of floats.
void prepare_rows(const PackedProduct& p, const QuantisedRows* quantised) {
  if (quantised == nullptr && p.update.rank == 0) return;
  const DownProjection projection(p);
  const int64_t band_work = kBandRows * std::max<int64_t>(p.depth(), 1) * (p.update.rank + 16);
  const int64_t grain = count_steps(kWorkPerThread, band_work);
  parallel_for(count_steps(p.rows, kBandRows), grain, [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t first = begin * kBandRows; first < end * kBandRows; first += kBandRows) {
      const int64_t rows = std::min(kBandRows, p.rows - first);
      projection.project(first, rows);
      if (quantised != nullptr) quantise_rows(p, first, rows, *quantised);
    }
  });
}

/// Each thread gets an equal run of the bands of all strips, so it knows which tiles to fetch next.
template <class Blocks, class... Arguments>
void multiply_blocks(const PackedProduct& p, const Arguments&... arguments) {
  const int64_t groups = count_steps(p.depth(), kTileSide), layer = even_block(groups, Blocks::kMostGroups, 1);
  const int64_t bands = count_steps(p.rows, kBandRows), strips = count_steps(p.width(), kTileSide);
  const int64_t band_work = kBandRows * kTileSize * std::max<int64_t>(groups, 1);
  parallel_for(strips * bands, count_steps(kWorkPerThread, band_work), [&](int64_t begin, int64_t end) HWY_ATTR {
    const auto first_layer = [&](int64_t strip) -> PackedBlock {
      const int64_t first = std::max<int64_t>(begin - strip * bands, 0), last = std::min(end - strip * bands, bands);
      if (last <= 0) return {};
      return {strip, 0, layer, first * kBandRows, std::min(last * kBandRows, p.rows) - first * kBandRows};
    };
    Blocks blocks(p, layer, arguments...);
    for (PackedBlock block = first_layer(begin / bands); block.rows > 0;) {
      PackedBlock next = block;
      next.first_group += layer;
      next.groups = std::min(layer, groups - next.first_group);
      if (block.is_last_layer(p)) next = first_layer(block.strip + 1);
      blocks.multiply(block, next);
      block = next;
    }
  });
}

void multiply_in_stages(const PackedProduct& p) {
  if (is_quantised(p.weight.format)) {
    const Scratch<InputGroup> groups(count_steps(p.depth(), kTileSide) * p.rows);
    const Scratch<float> common(p.rows);
    const QuantisedRows rows{groups.data(), common.data()};
    prepare_rows(p, &rows);
    multiply_blocks<IntegerBlocks>(p, rows);
    return;
  }
  prepare_rows(p, nullptr);
  if (p.weight.format == WeightFormat::float32) {
    multiply_blocks<FloatBlocks<float>>(p);
  } else if (p.weight.format == WeightFormat::bfloat16) {
    multiply_blocks<FloatBlocks<BFloat16>>(p);
  } else {
    multiply_blocks<FloatBlocks<Float16>>(p);
  }
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

void multiply_packed(const PackedProduct& product) { PULLBACK_DISPATCH(multiply_in_stages)(product); }

}  // namespace pullback::kernels
#endif
