// Backward passes on several threads at once. `make races` runs these under ThreadSanitizer.
#include <atomic>
#include <future>
#include <thread>

#include "support/tensors.h"

namespace pullback::test {
namespace {

constexpr int kThreads = 4, kRounds = 200;

/// Calls `round(thread)` `kRounds` times on each thread. The threads count from 1.
void race(FunctionRef<void(int)> round) {
  std::vector<std::jthread> threads;
  for (int thread = 1; thread <= kThreads; ++thread) {
    threads.emplace_back([round, thread] {
      for (int i = 0; i < kRounds; ++i) round(thread);
    });
  }
}

TEST(Engine, ThreadsAccumulateIntoOneLeaf) {
  const Tensor w = leaf({0, 0});
  race([&](int thread) { (w * w + w * thread).sum().backward(); });
  EXPECT_EQ(numbers(w.grad()), (Numbers{10 * kRounds, 10 * kRounds}));
}

TEST(Engine, ThreadsShareARetainedGraphWithItsHooksAndCustomFunctions) {
  using autograd::Context;
  const autograd::CustomFunction squared(
      "Squared",
      [](Context& context, TensorList x) {
        context.save(x);
        return Tensors{square(x[0])};
      },
      [](Context& context, TensorList grad) { return Tensors{2 * context.saved(0) * grad[0]}; });
  const Tensor w = leaf({1, 2});
  const Tensor shared = squared(w.view({2}))[0];
  std::atomic<int> calls = 0;
  autograd::register_hook(shared, [&](const Tensor& grad) {
    ++calls;
    return grad;
  });
  race([&](int thread) {
    const Tensor grad = autograd::grad((shared * thread).sum(), w, {}, {.retain_graph = true})[0];
    EXPECT_EQ(numbers(grad), (Numbers{2.0 * thread, 4.0 * thread}));
  });
  EXPECT_EQ(calls, kThreads * kRounds);
}

TEST(Engine, ThreadsRecomputeOneCheckpoint) {
  const Tensor w = leaf({1, 2});
  const Tensor cube = autograd::checkpoint([](TensorList x) { return Tensors{x[0] * x[0] * x[0]}; }, w)[0];
  race([&](int) {
    EXPECT_EQ(numbers(autograd::grad(cube.sum(), w, {}, {.retain_graph = true})[0]), (Numbers{3, 12}));
  });
}

TEST(Engine, ThreadsFinishEachOthersSplitPasses) {
  const Tensor w = leaf({0, 0});
  race([&](int) {
    const Tensor x = leaf({1, 2});
    auto half = autograd::backward_input_half(autograd::gradient_edge((x * w).sum()), {}, autograd::gradient_edge(x));
    std::async(std::launch::async, [rest = std::move(half.rest)]() mutable { rest.run(); }).get();
  });
  EXPECT_EQ(numbers(w.grad()), (Numbers{kThreads * kRounds, 2 * kThreads * kRounds}));
}

TEST(Engine, ThreadsKeepTheirOwnModesAndTransforms) {
  const Tensor w = leaf({3});
  race([&](int thread) {
    const GradMode mode(thread % 2 == 0);
    EXPECT_EQ((w * w).requires_grad(), thread % 2 == 0);
    const auto loss = [&](TensorList x) { return (x[0] * x[0] * w).sum(); };
    const auto slope = [&](TensorList x) { return func::grad(loss, x); };
    EXPECT_EQ(numbers(func::vmap(slope, tensor({1.0, 2.0}))[0]), (Numbers{6, 12}));
  });
}

}  // namespace
}  // namespace pullback::test
