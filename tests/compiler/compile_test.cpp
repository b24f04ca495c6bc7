#include <thread>

#include "support/tensors.h"

namespace pullback::test {
namespace {

TEST(Compile, ALambdaGivesEagersValuesAndGradients) {
  const Tensor weight = random_doubles({5, 7}).requires_grad_();
  const auto loss = [&](const Tensor& x) {
    const Tensor hidden = tanh(matmul(x, weight));
    return square(hidden * rsqrt(square(hidden).mean(-1, true) + 1) - 1).sum();
  };
  const auto fast = compile(loss, {.fullgraph = true});
  for (const int64_t rows : {3, 3, 40, 1}) {
    const Tensor x = random_doubles({rows, 5});
    EXPECT_TRUE(near(fast(x), loss(x)));
    EXPECT_TRUE(near(autograd::grad(fast(x), weight)[0], autograd::grad(loss(x), weight)[0]));
  }
}

TEST(Compile, FollowsAModuleIntoEvaluation) {
  nn::Dropout dropout(0.5);
  const auto fast = compile(dropout);
  dropout.eval();
  EXPECT_EQ(fast(ones({64})).sum().item<double>(), 64);
}

TEST(Compile, RawMemorySeesAndFollowsTheOpsBeforeIt) {
  const Tensor x = tensor(Numbers{1, 2});
  const Tensor result = compile([&] {
    const Tensor before = x * 10;
    x.data<double>()[0] = 5;
    return before + (x + 1).data<double>()[0];
  })();
  EXPECT_EQ(numbers(result), (Numbers{16, 26}));
}

TEST(Compile, ALongChainOfRecomputationNeedsNoStack) {
  const Tensor x = leaf({0.5});
  compile([&] {
    Tensor y = x;
    for (int i = 0; i < 20000; ++i) y = y * 1.0 * x / x;
    return y;
  })()
      .backward();
  EXPECT_NEAR(x.grad().item<double>(), 1, 1e-6);
}

TEST(Compile, ThreadsShareAFunctionAndItsWeights) {
  const Tensor weight = random_doubles({6}).requires_grad_();
  const auto fast = compile([&](double scale) { return sin(weight * scale).sum(); });
  std::array<Tensor, 3> grads;
  {
    std::vector<std::jthread> threads;
    threads.reserve(grads.size());
    for (size_t i = 0; i < grads.size(); ++i) {
      threads.emplace_back([&, i] {
        for (int step = 0; step < 100; ++step) grads[i] = autograd::grad(fast(1.0 + i), weight)[0];
      });
    }
  }
  for (size_t i = 0; i < grads.size(); ++i) EXPECT_TRUE(near(grads[i], cos(weight * (1.0 + i)) * (1.0 + i)));
}

TEST(Compile, SumsStayAccurateAndIgnoreTheNumberOfThreads) {
  const Tensor x = rand({1000, 2000});
  const auto sums = compile([&] { return Tensors{(x * 2).sum(), (x * 3).sum(0), (x * 4).sum(1)}; });
  const int threads = num_threads();
  set_num_threads(1);
  const Tensors alone = sums();
  set_num_threads(3);
  const Tensors together = sums();
  set_num_threads(threads);
  const Tensor exact = x.to(DType::float64);
  const Tensors expected{exact.sum() * 2, exact.sum(0) * 3, exact.sum(1) * 4};
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_TRUE(equal(alone[i], together[i]));
    EXPECT_TRUE(near(alone[i].to(DType::float64), expected[i], 5e-7));
  }
}

TEST(Compile, ThreadsAddToOneGradientWithoutLoss) {
  const Tensor weight = ones({64}).requires_grad_();
  const auto fast = compile([&] { return (weight * (weight + 1)).sum(); });
  {
    std::array<std::jthread, 3> threads;
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int step = 0; step < 200; ++step) fast().backward();
      });
    }
  }
  EXPECT_TRUE(equal(weight.grad(), full({64}, 3.0 * 600)));
}

TEST(Compile, ABadIndexThrowsAtItsCallAndKeepsWhatCameBefore) {
  const Tensor table = ones({2, 2}), counter = zeros({});
  Tensor escaped;
  const auto lookup = compile([&] {
    escaped = counter.add_(1) * 2;
    embedding(full({1}, 7), table);
    counter.add_(10);
  });
  EXPECT_TRUE(throws_with<IndexError>("index 7 is out of bounds", lookup));
  EXPECT_EQ(counter.item<double>(), 1);
  EXPECT_EQ(escaped.item<double>(), 2);
}

}  // namespace
}  // namespace pullback::test
