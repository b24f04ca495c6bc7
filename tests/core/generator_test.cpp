// The Mersenne Twister as a generator's engine, with the standard library's as the oracle.
#include <random>

#include "support/tensors.h"

namespace pullback::test {
namespace {

TEST(Generator, ATwisterGivesTheWordsOfMt19937) {
  Generator generator(5, RandomEngine::mersenne_twister);
  std::mt19937 oracle(5);
  for (const int64_t drawn : randint(0, 1 << 27, {2000}, {}, &generator).to_vector<int64_t>())
    ASSERT_EQ(drawn, oracle() % (1 << 27));
}

TEST(Generator, ContinuesFromItsBytesWithEitherEngine) {
  for (const RandomEngine engine : {RandomEngine::philox, RandomEngine::mersenne_twister}) {
    Generator first(5, engine), second;
    randn({3}, {}, &first);
    second.set_state(state_from_bytes(state_to_bytes(first.state())));
    EXPECT_EQ(second.engine(), engine);
    EXPECT_TRUE(randn({3}, {}, &first).equal(randn({3}, {}, &second)));
  }
}

TEST(Generator, TakesTheDefaultEngineWhenItIsSeeded) {
  Generator generator;
  set_random_engine(RandomEngine::mersenne_twister);
  EXPECT_EQ(generator.engine(), RandomEngine::philox);
  generator.manual_seed(1);
  set_random_engine(RandomEngine::philox);
  EXPECT_EQ(generator.engine(), RandomEngine::mersenne_twister);
}

}  // namespace
}  // namespace pullback::test
