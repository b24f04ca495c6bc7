// The innermost loop of a quantised product, written once over a *multiplier*: one instruction set's way to multiply
// bytes. Highway has no such operations, so a multiplier works on the compiler's vector types. Every multiplier gives
// the same integer sums.
#if defined(PULLBACK_KERNELS_PACKED_INTEGER_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PULLBACK_KERNELS_PACKED_INTEGER_TILE_INL_H_
#undef PULLBACK_KERNELS_PACKED_INTEGER_TILE_INL_H_
#else
#define PULLBACK_KERNELS_PACKED_INTEGER_TILE_INL_H_
#endif

#include "pullback/kernels/simd/targets.h"

#include <hwy/highway.h>

#include <cstring>

#include "pullback/kernels/packed/input_group.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {

template <int Bytes>
struct ByteVectors {
  static constexpr int kLanes = Bytes / 4;
  // NOLINTBEGIN(modernize-use-using): GCC drops an attribute that depends on a template parameter from an alias.
  typedef int32_t Words __attribute__((vector_size(Bytes)));
  typedef uint16_t Halves __attribute__((vector_size(Bytes)));
  typedef float Floats __attribute__((vector_size(Bytes)));
  // NOLINTEND(modernize-use-using)
};

// A multiplier is a `ByteVectors` with these members:
//   kVectors        how many vectors of sums each row keeps in registers
//   kSumsHalves     whether each 32-bit lane holds two 16-bit sums, which wrap around
//   add_products    adds to each lane the products of its four unsigned bytes of a tile and four signed ones of a group
//   whole_sums      turns the lanes into 32-bit sums
//   mul_add         a * b + c on floats

struct PortableMultiplier : ByteVectors<16> {
  static constexpr int kVectors = 2;
  static constexpr bool kSumsHalves = true;

  static HWY_INLINE Words add_products(Words sums, Words weights, Words inputs) {
    using Signed = int16_t __attribute__((vector_size(16)));
    const auto w = Halves(weights), x = Halves(inputs);
    return Words(Halves(sums) + (w & 255) * Halves(Signed(x << 8) >> 8) + (w >> 8) * Halves(Signed(x) >> 8));
  }
  static HWY_INLINE Words whole_sums(Words sums) { return (sums << 16 >> 16) + (sums >> 16); }
  static HWY_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return a * b + c; }
};

/// `Instructions` wraps the x86 instructions of one vector width.
template <class Instructions>
struct PairMultiplier : Instructions {
  using typename Instructions::Halves;
  using typename Instructions::Words;
  static constexpr bool kSumsHalves = true;

  static HWY_INLINE Words add_products(Words sums, Words weights, Words inputs) {
    return Instructions::add_maddubs(sums, weights, inputs);
  }
  static HWY_INLINE Words whole_sums(Words sums) { return Instructions::madd(sums, Words(Halves{} + 1)); }
};

template <class Instructions>
struct VnniMultiplier : Instructions {
  using typename Instructions::Words;
  static constexpr bool kSumsHalves = false;

  static HWY_INLINE Words add_products(Words sums, Words weights, Words inputs) {
    return Instructions::add_dpbusd(sums, weights, inputs);
  }
  static HWY_INLINE Words whole_sums(Words sums) { return sums; }
};

template <class T>
HWY_INLINE T read_as(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}

/// Adds the products of the groups of `Rows` rows with a tile of bytes to `sums`, which is [Rows, kTileSide].
template <class Multiplier, int Rows>
HWY_NOINLINE void add_tile_products(const InputGroup* groups, const uint8_t* tile, float tile_scale, float* sums) {
  using Words = typename Multiplier::Words;
  using Floats = typename Multiplier::Floats;
  constexpr int kVectors = Multiplier::kVectors, kLanes = Multiplier::kLanes;
  float scales[Rows];
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) scales[i] = groups[i].scale * tile_scale;

#pragma GCC unroll 1
  for (int64_t column = 0; column < kTileSide; column += kVectors * kLanes) {
    Words lanes[Rows][kVectors];
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      const int32_t start = Multiplier::kSumsHalves ? read_as<int32_t>(&groups[i].half_starts) : groups[i].start;
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) lanes[i][j] = Words{} + start;
    }
#pragma GCC unroll 16
    for (int64_t k = 0; k < kTileSide; k += kPatchSide) {
      if constexpr (Rows <= 2) {
        // So few rows would wait for memory, so they fetch the tile that follows, in order.
        const uint8_t* const ahead = tile + kTileSize + column * kTileSide + k * kVectors * kLanes;
#pragma GCC unroll 4
        for (int at = 0; at < kVectors * kLanes * kPatchSide; at += 64) __builtin_prefetch(ahead + at);
      }
      Words weights[kVectors];
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) weights[j] = read_as<Words>(tile + patch_position(column + j * kLanes, k));
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) {
        const Words inputs = Words{} + read_as<int32_t>(&groups[i].integers[k]);
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) lanes[i][j] = Multiplier::add_products(lanes[i][j], weights[j], inputs);
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        float* const at = sums + i * kTileSide + column + j * kLanes;
        const auto products = __builtin_convertvector(Multiplier::whole_sums(lanes[i][j]), Floats);
        const Floats sum = Multiplier::mul_add(products, scales[i] - Floats{}, read_as<Floats>(at));
        std::memcpy(at, &sum, sizeof(sum));
      }
    }
  }
}

inline constexpr int kIntegerTileRows = 6;

/// `add_tile_products` for 1, 2 and more rows.
using IntegerTiles = std::array<void (*)(const InputGroup*, const uint8_t*, float, float*), kIntegerTileRows>;

template <class M>
inline constexpr IntegerTiles kIntegerTiles = {
    add_tile_products<M, 1>, add_tile_products<M, 2>, add_tile_products<M, 3>,
    add_tile_products<M, 4>, add_tile_products<M, 5>, add_tile_products<M, 6>};

}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
