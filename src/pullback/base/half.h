// The two 16-bit floating-point types. They are only for storage: arithmetic is done in float.
#pragma once

#include <bit>
#include <cstdint>

namespace pullback {

/// IEEE 754 binary16. Conversion from float rounds to nearest, ties to even.
struct Float16 {
  uint16_t bits;

  Float16() = default;
  explicit constexpr Float16(float value) : bits(round(value)) {}

  constexpr operator float() const {
    const uint32_t sign = (bits & 0x8000U) << 16;
    const uint32_t magnitude = bits & 0x7FFFU;
    if (magnitude >= 0x7C00U) return std::bit_cast<float>(sign | 0x7F800000U | magnitude << 13);
    if (magnitude >= 0x0400U) return std::bit_cast<float>(sign | ((magnitude << 13) + kRebias));
    return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
  }

 private:
  static constexpr uint32_t kRebias = (127U - 15U) << 23;

  static constexpr uint16_t round(float value) {
    const auto all = std::bit_cast<uint32_t>(value);
    const uint32_t sign = (all >> 16) & 0x8000U;
    const uint32_t magnitude = all & 0x7FFFFFFFU;
    if (magnitude > 0x7F800000U) return sign | 0x7E00U;
    if (magnitude >= std::bit_cast<uint32_t>(65520.0F)) return sign | 0x7C00U;
    if (magnitude < std::bit_cast<uint32_t>(0x1p-14F)) {
      // Floats just above 0.5 are 2^-24 apart, as subnormal halves are, so the addition does the rounding.
      return sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<uint32_t>(0.5F));
    }
    return sign | ((magnitude - kRebias + 0xFFFU + ((magnitude >> 13) & 1U)) >> 13);
  }
};

/// The upper half of a float. Conversion from float rounds to nearest, ties to even.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  explicit constexpr BFloat16(float value) : bits(round(std::bit_cast<uint32_t>(value))) {}

  constexpr operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

 private:
  static constexpr uint16_t round(uint32_t all) {
    if ((all & 0x7FFFFFFFU) > 0x7F800000U) return 0x7FC0U;
    return (all + 0x7FFFU + ((all >> 16) & 1U)) >> 16;
  }
};

}  // namespace pullback
