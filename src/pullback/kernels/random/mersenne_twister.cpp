#include "pullback/kernels/random/mersenne_twister.h"

namespace pullback::kernels {

MersenneTwister::MersenneTwister(uint64_t seed) {
  block[0] = static_cast<uint32_t>(seed);
  for (uint32_t i = 1; i < kWords; ++i) block[i] = 1812433253 * (block[i - 1] ^ block[i - 1] >> 30) + i;
}

void MersenneTwister::twist() {
  constexpr int kLag = 397;
  const auto renew = [this](int i, int following, int lagged) {
    const uint32_t joined = (block[i] & 0x80000000) | (block[following] & 0x7FFFFFFF);
    block[i] = block[lagged] ^ joined >> 1 ^ (joined & 1) * 0x9908B0DF;
  };
  // The indices wrap around. With the wrapping spelled out, the loops are vectorised.
  for (int i = 0; i < kWords - kLag; ++i) renew(i, i + 1, i + kLag);
  for (int i = kWords - kLag; i < kWords - 1; ++i) renew(i, i + 1, i + kLag - kWords);
  renew(kWords - 1, 0, kLag - 1);
  position = 0;
  unread = kWords;
}

}  // namespace pullback::kernels
