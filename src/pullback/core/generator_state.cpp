#include "pullback/core/generator_state.h"

#include <algorithm>
#include <array>
#include <bit>

#include "pullback/base/error.h"
#include "pullback/kernels/random/mersenne_twister.h"

namespace pullback {
namespace {

using kernels::MersenneTwister;

static_assert(std::endian::native == std::endian::little, "both forms hold little-endian numbers");

constexpr uint8_t kPhiloxVersion = 1;

struct [[gnu::packed]] PhiloxBytes {
  uint8_t version;
  uint64_t seed;
  uint64_t offset;
};

/// PyTorch's form. It has no version, so only its length tells it from a later version of the other.
struct TwisterBytes {
  uint64_t seed = 0;
  int32_t unread_plus_one = 0;
  int32_t is_seeded = 1;
  uint64_t position = 0;
  std::array<uint64_t, MersenneTwister::kWords> block{};
  double unused_before = 0;
  double spare_normal = 0;
  double unused_after = 0;
  int32_t has_spare_normal = 0;
  std::array<int32_t, 3> unused_end{};
};
static_assert(sizeof(TwisterBytes) == 5056);

template <class Form>
std::vector<uint8_t> bytes_of(const Form& form) {
  const auto bytes = std::bit_cast<std::array<uint8_t, sizeof(Form)>>(form);
  return {bytes.begin(), bytes.end()};
}

template <class Form>
Form read(std::span<const uint8_t> bytes) {
  std::array<uint8_t, sizeof(Form)> copy{};
  std::ranges::copy(bytes, copy.begin());
  return std::bit_cast<Form>(copy);
}

Generator::State twister_state(const TwisterBytes& form) {
  constexpr int kWords = MersenneTwister::kWords;
  check(form.is_seeded != 0 && form.unread_plus_one > 0 && form.unread_plus_one <= kWords && form.position <= kWords &&
            form.position + form.unread_plus_one - 1 <= kWords,
        "set_state: this has the size of PyTorch's state, but is no valid state of a Mersenne Twister");
  const auto twister = std::make_shared<MersenneTwister>(form.seed);
  std::ranges::transform(form.block, twister->block.begin(), [](uint64_t word) { return static_cast<uint32_t>(word); });
  twister->position = static_cast<int>(form.position);
  twister->unread = form.unread_plus_one - 1;
  if (form.has_spare_normal != 0) twister->spare_normal = form.spare_normal;
  return {form.seed, 0, twister};
}

}  // namespace

std::vector<uint8_t> state_to_bytes(const Generator::State& state) {
  if (!state.twister) return bytes_of(PhiloxBytes{kPhiloxVersion, state.seed, state.offset});
  const MersenneTwister& twister = *state.twister;
  TwisterBytes form{
      .seed = state.seed,
      .unread_plus_one = twister.unread + 1,
      .position = static_cast<uint64_t>(twister.position),
      .spare_normal = twister.spare_normal.value_or(0),
      .has_spare_normal = twister.spare_normal ? 1 : 0};
  std::ranges::copy(twister.block, form.block.begin());
  return bytes_of(form);
}

Generator::State state_from_bytes(std::span<const uint8_t> bytes) {
  if (bytes.size() == sizeof(TwisterBytes)) return twister_state(read<TwisterBytes>(bytes));
  const uint8_t version = bytes.empty() ? kPhiloxVersion : bytes[0];
  check(version == kPhiloxVersion,
        "set_state: the state has version {}, and this release reads version {}; a later release made it, or get_state "
        "did not",
        version, kPhiloxVersion);
  check(bytes.size() == sizeof(PhiloxBytes), "set_state: expected a state of shape [{}] or [{}], got [{}]",
        sizeof(PhiloxBytes), sizeof(TwisterBytes), bytes.size());
  const auto form = read<PhiloxBytes>(bytes);
  return {form.seed, form.offset};
}

}  // namespace pullback
