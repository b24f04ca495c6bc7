// Blocks of a product with a quantised weight.
#if defined(PULLBACK_KERNELS_PACKED_INTEGER_BLOCKS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_PACKED_INTEGER_BLOCKS_INL_H_
#undef PULLBACK_KERNELS_PACKED_INTEGER_BLOCKS_INL_H_
#else
#define PULLBACK_KERNELS_PACKED_INTEGER_BLOCKS_INL_H_
#endif

#include "pullback/kernels/packed/low_rank-inl.h"
#include "pullback/kernels/packed/multipliers-inl.h"
#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

/// Writes a tile as int8 would store it or, if `Transposed`, would store its transpose.
template <WeightFormat Format, bool Transposed>
HWY_FLATTEN void expand_tile(const uint8_t* HWY_RESTRICT tile, uint8_t* HWY_RESTRICT out) {
  alignas(16) static constexpr uint8_t kTransposition[] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  const auto destination = [out](int64_t line, int64_t place) {
    return out + (Transposed ? place * kPatchesPerSide + line : line * kPatchesPerSide + place) * kPatchSize;
  };
#if HWY_TARGET == HWY_SCALAR
  for (int64_t patch = 0; patch < kPatchesPerTile; ++patch) {
    uint8_t* const to = destination(patch / kPatchesPerSide, patch % kPatchesPerSide);
    for (int64_t i = 0; i < kPatchSize; ++i) {
      to[i] = stored_byte(Format, tile, patch * kPatchSize + (Transposed ? kTransposition[i] : i));
    }
  }
#else
  // Unless they are transposed, neighbouring patches stay together, and a vector can take two.
  const hn::CappedTag<uint8_t, (Transposed ? 1 : 2) * kPatchSize> d;
  constexpr int64_t kPatches = hn::MaxLanes(d) / kPatchSize;
  const auto transposition = hn::LoadDup128(d, kTransposition);
  const auto store = [&](auto bytes, int64_t line, int64_t place) HWY_ATTR {
    hn::Store(Transposed ? hn::TableLookupBytes(bytes, transposition) : bytes, d, destination(line, place));
  };
  const auto table = [&](auto patch) HWY_ATTR {
    const auto load = [&](int64_t i) HWY_ATTR {
      return hn::Load(hn::Full128<uint8_t>(), kInt4Tables[tile[kNibbleBytes + i]].data());
    };
    if constexpr (kPatches == 2) {
      return hn::Combine(d, load(patch + 1), load(patch));
    } else {
      return load(patch);
    }
  };
  constexpr int64_t kLines = Format == WeightFormat::int8 ? kPatchesPerSide : kPatchesPerSide / 2;
  constexpr int64_t kTileBytes = PackedLayout{Format, 0, 0}.tile_bytes();
  for (int64_t line = 0; line < kLines; ++line) {
    if (!Transposed) hwy::Prefetch(tile + 2 * kTileBytes + kNibbleBytes + line % 4 * kCacheLineBytes);
#pragma GCC unroll 16
    for (int64_t place = 0; place < kPatchesPerSide; place += kPatches) {
      const int64_t patch = line * kPatchesPerSide + place;
      if (!Transposed && place % 4 == 0) hwy::Prefetch(tile + patch * kPatchSize + 2 * kTileBytes);
      const auto bytes = hn::LoadU(d, tile + patch * kPatchSize);
      if constexpr (Format == WeightFormat::int8) {
        store(bytes, line, place);
      } else {
        store(hn::TableLookupBytes(table(patch), hn::And(bytes, hn::Set(d, 15))), line, place);
        store(hn::TableLookupBytes(table(patch + kPatchesPerTile / 2), hn::ShiftRight<4>(bytes)), line + kLines, place);
      }
    }
  }
#endif
}

/// Each thread has its own.
class IntegerBlocks {
 public:
  /// So many tiles take 128 KiB of the second-level cache.
  static constexpr int64_t kMostGroups = 32;

  IntegerBlocks(const PackedProduct& p, int64_t groups, const QuantisedRows& inputs)
      : p_(p),
        inputs_(inputs),
        update_(p),
        expand_(expander(p)),
        expanded_(expand_ != nullptr ? groups * kTileSize : 0) {}

  void multiply(const PackedBlock& block, const PackedBlock& next) {
    const int64_t height = even_block(block.rows, kMostPassRows, kIntegerTileRows), end = block.first_row + block.rows;
    const bool has_one_pass = block.rows <= height;
    const float* const tile_scales = p_.weight.tile_scales();
    Lookahead lookahead = next.lookahead(p_, count_steps(block.rows, kIntegerTileRows) * block.groups);
    for (PackedBlock pass = block; pass.first_row < end; pass.first_row += height) {
      pass.rows = std::min(height, end - pass.first_row);
      alignas(64) float sums[kMostPassRows * kTileSide];
      std::fill_n(sums, pass.rows * kTileSide, 0.0F);
      const InputGroup* inputs = inputs_.groups + block.first_group * p_.rows + pass.first_row;
      for (int64_t group = 0; group < block.groups; ++group, inputs += p_.rows) {
        const int64_t index = block.tile_index(p_, group);
        const uint8_t* tile = p_.weight.tile(index);
        if (expand_ != nullptr) {
          // The first pass expands the tiles, and keeps them if other passes follow.
          uint8_t* const expanded = expanded_.data() + (has_one_pass ? 0 : group * kTileSize);
          if (pass.first_row == block.first_row) expand_(tile, expanded);
          tile = expanded;
        }
        for (int64_t i = 0; i < pass.rows; i += kIntegerTileRows) {
          if (block.rows > kIntegerTileRows) lookahead.advance();
          tiles_[std::min<int64_t>(kIntegerTileRows, pass.rows - i) - 1](
              inputs + i, tile, tile_scales[index], sums + i * kTileSide);
        }
      }
      store(pass, sums);
      update_.add_to(pass);
    }
  }

 private:
  /// A pass takes some rows through all the tiles of a block. Its sums and one tile stay in the first-level cache.
  static constexpr int64_t kMostPassRows = 8 * kIntegerTileRows;

  using Expander = void (*)(const uint8_t*, uint8_t*);

  /// Null if the tiles are read in place.
  static Expander expander(const PackedProduct& p) {
    if (p.weight.format == WeightFormat::int8) return p.transposed ? expand_tile<WeightFormat::int8, true> : nullptr;
    return p.transposed ? expand_tile<WeightFormat::int4, true> : expand_tile<WeightFormat::int4, false>;
  }

  HWY_FLATTEN void store(const PackedBlock& pass, const float* sums) const {
    const AxisFactors factors = p_.column_factors();
    const float* const scales = factors.scales + pass.first_column();
    const float* const common = factors.common + pass.first_column();
    const float* const bias = pass.bias(p_);
    const bool accumulates = pass.accumulates(p_);
    const int64_t stride = p_.width(), columns = pass.columns(p_);
    float* out = pass.out(p_);
    for (int64_t i = 0; i < pass.rows; ++i, sums += kTileSide, out += stride) {
      const auto share = simd::broadcast(pass.first_group == 0 ? inputs_.common[pass.first_row + i] : 0.0F);
      simd::for_each<float>(columns, [&](auto at) HWY_ATTR {
        hwy::Prefetch(out + kIntegerTileRows * stride + at.offset);
        auto value = hn::MulAdd(at.load(sums), at.load(scales), hn::Mul(share, at.load(common)));
        if (bias != nullptr) value = hn::Add(value, at.load(bias));
        if (accumulates) value = hn::Add(value, at.load(out));
        at.store(value, out);
      });
    }
  }

  const PackedProduct& p_;
  QuantisedRows inputs_;
  const IntegerTiles& tiles_ = best_integer_tiles();
  UpProjection update_;
  Expander expand_;
  Scratch<uint8_t> expanded_;
};

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
