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
void expand_tile(const uint8_t* HWY_RESTRICT tile, uint8_t* HWY_RESTRICT out) {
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
  const hn::Full128<uint8_t> d;
  const auto transposition = hn::Load(d, kTransposition);
  const auto store = [&](auto bytes, int64_t line, int64_t place) HWY_ATTR {
    hn::Store(Transposed ? hn::TableLookupBytes(bytes, transposition) : bytes, d, destination(line, place));
  };
  const auto table = [&](int64_t patch) HWY_ATTR {
    return hn::Load(d, kInt4Tables[tile[kNibbleBytes + patch]].data());
  };
  constexpr int64_t kLines = Format == WeightFormat::int8 ? kPatchesPerSide : kPatchesPerSide / 2;
  for (int64_t line = 0; line < kLines; ++line) {
#pragma GCC unroll 16
    for (int64_t place = 0; place < kPatchesPerSide; ++place) {
      const int64_t patch = line * kPatchesPerSide + place;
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
    const int64_t passes = count_steps(block.rows, kIntegerTileRows), end = block.first_row + block.rows;
    const float* const tile_scales = p_.weight.tile_scales();
    Lookahead lookahead = next.lookahead(p_, passes * block.groups);
    PackedBlock part = block;
    for (; part.first_row < end; part.first_row += part.rows) {
      part.rows = std::min<int64_t>(kIntegerTileRows, end - part.first_row);
      alignas(64) float sums[kIntegerTileRows * kTileSide];
      std::fill_n(sums, part.rows * kTileSide, 0.0F);
      const InputGroup* inputs = inputs_.groups + block.first_group * p_.rows + part.first_row;
      for (int64_t group = 0; group < block.groups; ++group, inputs += p_.rows) {
        const int64_t index = block.tile_index(p_, group);
        const uint8_t* tile = p_.weight.tile(index);
        if (expand_ != nullptr) {
          // The first pass expands the tiles, and keeps them if other passes follow.
          uint8_t* const expanded = expanded_.data() + (passes > 1 ? group * kTileSize : 0);
          if (part.first_row == block.first_row) expand_(tile, expanded);
          tile = expanded;
        }
        lookahead.advance();
        prefetch_groups(inputs + kIntegerTileRows);
        tiles_[part.rows - 1](inputs, tile, tile_scales[index], sums);
      }
      store(part, sums);
      update_.add_to(part);
    }
  }

 private:
  using Expander = void (*)(const uint8_t*, uint8_t*);

  /// Null if the tiles are read in place.
  static Expander expander(const PackedProduct& p) {
    if (p.weight.format == WeightFormat::int8) return p.transposed ? expand_tile<WeightFormat::int8, true> : nullptr;
    return p.transposed ? expand_tile<WeightFormat::int4, true> : expand_tile<WeightFormat::int4, false>;
  }

  static HWY_INLINE void prefetch_groups(const InputGroup* groups) {
#pragma GCC unroll 8
    for (size_t at = 0; at < kIntegerTileRows * sizeof(InputGroup); at += kCacheLineBytes) {
      __builtin_prefetch(reinterpret_cast<const char*>(groups) + at, /*write=*/0, /*locality=*/2);
    }
  }

  HWY_FLATTEN void store(const PackedBlock& part, const float* sums) const {
    const AxisFactors factors = p_.column_factors();
    const float* const scales = factors.scales + part.first_column();
    const float* const common = factors.common + part.first_column();
    const float* const bias = part.bias(p_);
    const bool accumulates = part.accumulates(p_);
    const int64_t stride = p_.width(), columns = part.columns(p_);
    float* out = part.out(p_);
    for (int64_t i = 0; i < part.rows; ++i, sums += kTileSide, out += stride) {
      const auto share = simd::broadcast(part.first_group == 0 ? inputs_.common[part.first_row + i] : 0.0F);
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
