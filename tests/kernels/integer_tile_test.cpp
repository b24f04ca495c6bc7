// The inner loop of quantised products with the instructions of AVX2, AVX-512 and VNNI, which SIMDe emulates, so that
// they are tested on any processor.

// No vector crosses the boundary of this file, so the way in which it is passed does not matter.
#pragma GCC diagnostic ignored "-Wpsabi"

#include "pullback/kernels/packed/input_group-inl.h"
#include "pullback/kernels/packed/integer_tile-inl.h"

#include <gtest/gtest.h>
// SIMDe's functions are passed as arguments, so they cannot be forced inline.
#define SIMDE_NO_INLINE
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/madd.h>
#include <simde/x86/avx512/maddubs.h>

#include <random>
#include <vector>

#include "pullback/kernels/packed/packing.h"

namespace pullback::kernels::HWY_NAMESPACE {
namespace {

template <int Bytes>
struct EmulatedInstructions : ByteVectors<Bytes> {
  using typename ByteVectors<Bytes>::Floats;
  using typename ByteVectors<Bytes>::Halves;
  using typename ByteVectors<Bytes>::Words;
  static constexpr int kVectors = Bytes / 16;

  static Words add_maddubs(Words sums, Words weights, Words inputs) {
    return Words(Halves(sums) + Halves(call(simde_mm256_maddubs_epi16, simde_mm512_maddubs_epi16, weights, inputs)));
  }
  static Words add_dpbusd(Words sums, Words weights, Words inputs) {
    return call(simde_mm256_dpbusd_epi32, simde_mm512_dpbusd_epi32, sums, weights, inputs);
  }
  static Words madd(Words a, Words b) { return call(simde_mm256_madd_epi16, simde_mm512_madd_epi16, a, b); }
  static Floats mul_add(Floats a, Floats b, Floats c) { return a * b + c; }

  static Words call(auto narrow, auto wide, auto... operands) {
    if constexpr (Bytes == 32) {
      return Words(narrow(simde__m256i(operands)...));
    } else {
      return Words(wide(simde__m512i(operands)...));
    }
  }
};

template <class Multiplier>
void expect_exact_sums() {
  constexpr int kRows = kIntegerTileRows;
  std::mt19937 engine(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::vector<float> values(kTileSize);
  for (float& value : values) value = std::normal_distribution<float>()(engine);
  values[0] = values[1] = 30;
  const PackedLayout layout{WeightFormat::int8, kTileSide, kTileSide};
  std::vector<uint8_t> tile(layout.bytes());
  const int64_t strides[] = {kTileSide, 1};
  pack_matrix(layout, {values.data(), DType::float32, strides}, tile.data());

  // The inputs are the weight's first rows, which makes some sums as large as they can be.
  InputGroup groups[kRows];
  const std::vector<float> ones(kTileSide, 1);
  std::vector<float> expected(kRows * kTileSide), sums(kRows * kTileSide);
  for (int i = 0; i < kRows; ++i) {
    quantise_row(&values[i * kTileSide], ones.data(), kTileSide, groups + i, 1);
    groups[i].scale = 1;
    for (int64_t n = 0; n < kTileSide; ++n) {
      int sum = 0;
      for (int64_t k = 0; k < kTileSide; ++k)
        sum += groups[i].integers[k] * (tile[patch_position(n, k)] - kIntegerOffset);
      expected[i * kTileSide + n] = static_cast<float>(sum);
    }
  }
  add_tile_products<Multiplier, kRows>(groups, tile.data(), 1, sums.data());
  EXPECT_EQ(sums, expected);
}

TEST(IntegerTile, PortableSumsAreExact) { expect_exact_sums<PortableMultiplier>(); }
TEST(IntegerTile, Avx2SumsAreExact) { expect_exact_sums<PairMultiplier<EmulatedInstructions<32>>>(); }
TEST(IntegerTile, Avx512SumsAreExact) { expect_exact_sums<PairMultiplier<EmulatedInstructions<64>>>(); }
TEST(IntegerTile, AvxVnniSumsAreExact) { expect_exact_sums<VnniMultiplier<EmulatedInstructions<32>>>(); }
TEST(IntegerTile, Avx512VnniSumsAreExact) { expect_exact_sums<VnniMultiplier<EmulatedInstructions<64>>>(); }

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
