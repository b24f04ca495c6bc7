// The generator MT19937 of Matsumoto and Nishimura (1998). Unlike `std::mt19937`, it shows its state, which programs
// exchange with PyTorch.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace pullback::kernels {

struct MersenneTwister {
  static constexpr int kWords = 624;

  /// Only the lower half of the seed counts.
  explicit MersenneTwister(uint64_t seed);

  uint32_t word() {
    if (unread == 0) twist();
    --unread;
    uint32_t bits = block[position++];
    bits ^= bits >> 11;
    bits ^= bits << 7 & 0x9D2C5680;
    bits ^= bits << 15 & 0xEFC60000;
    return bits ^ bits >> 18;
  }

  /// The first word is the upper half.
  uint64_t two_words() {
    const uint64_t upper = word();
    return upper << 32 | word();
  }

  std::array<uint32_t, kWords> block{};
  int position = 0;  ///< Of the next word in the block.
  int unread = 0;    ///< The words that follow before the next block is made. A new generator has none.
  /// Normal numbers are made in pairs, and the second waits here for the next draw.
  std::optional<double> spare_normal;

 private:
  void twist();
};

}  // namespace pullback::kernels
