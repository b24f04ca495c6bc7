// Slips in C++ that must fail to compile or raise, and forms of arguments that must work.
#include "support/tensors.h"

namespace foreign {
enum class Colour : uint8_t { red };
std::string to_string(Colour);
}  // namespace foreign

namespace pullback::test {
namespace {

static_assert(!std::is_assignable_v<Tensor, Tensor>, "`t[0] = u` would do nothing");
static_assert(!std::is_constructible_v<nn::Member, std::string, Tensor>, "it would refer to a temporary");
static_assert(!std::is_constructible_v<nn::Member, std::string, nn::Linear>);
static_assert(std::is_constructible_v<nn::Member, std::string, const Tensor&>);
static_assert(!detail::Printable<foreign::Colour>, "its owner may have a formatter for it");
static_assert(detail::Printable<distributed::Placement>);

TEST(Api, SqueezeTakesNoAxisOneOrSeveral) {
  const Tensor x = zeros({1, 1, 2, 1});
  EXPECT_EQ(to_string(squeeze(x).shape()), "[2]");
  EXPECT_EQ(to_string(squeeze(x, 3).shape()), "[1, 1, 2]");
  EXPECT_EQ(to_string(squeeze(x, {0, 1}).shape()), "[2, 1]");
}

TEST(Api, ImpossibleSettingsAreRefusedAtOnce) {
  EXPECT_THROW(optim::AdamW(leaf({1}), {.lr = NAN}), ValueError);
  EXPECT_THROW(optim::AdamW(leaf({1}), {.beta1 = 7}), ValueError);
  EXPECT_THROW(optim::Sgd(leaf({1}), {.momentum = -1}), ValueError);
  EXPECT_THROW(nn::MultiheadAttention(8, 3), ValueError);
  EXPECT_THROW(nn::GroupNorm(0, 4), ValueError);
}

TEST(Api, RmsNormAddsOnlyTheEpsilonOfItsDtype) {
  EXPECT_NEAR(nn::RmsNorm({1})(full({1}, 1e-3)).item<double>(), 1 / std::sqrt(1 + 0x1p-23 / 1e-6), 1e-5);
}

}  // namespace
}  // namespace pullback::test
