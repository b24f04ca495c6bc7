#include "support/tensors.h"

namespace pullback::test {
namespace {

using autograd::Context;
using autograd::CustomFunction;

/// Hands `gradient` to `x`, whatever it looks like.
Tensor deliver(const Tensor& x, const Tensor& gradient) {
  const CustomFunction function(
      "Deliver", [](Context&, TensorList) { return Tensors{zeros({})}; },
      [=](Context&, TensorList) { return Tensors{gradient}; });
  return autograd::grad(function(x), x)[0];
}

TEST(GradientCheck, SumsABroadcastShapeAndCastsTheDType) {
  const Tensor got = deliver(leaf({1, 2}), ones({3, 2}));
  EXPECT_EQ(got.dtype(), DType::float64);
  EXPECT_EQ(numbers(got), (Numbers{3, 3}));
}

TEST(GradientCheck, NamesTheNodeTheInputAndBothValues) {
  EXPECT_TRUE(throws_with<Error>(
      "DeliverBackward returned an invalid gradient at index 0: expected shape [2] but got [3]",
      [] { deliver(leaf({1, 2}), ones({3})); }));
  EXPECT_TRUE(throws_with<Error>(
      "expected device cpu but got meta", [] { deliver(leaf({1, 2}), ones({2}, {.device = Device::meta})); }));
  EXPECT_TRUE(throws_with<Error>("Mismatch in shape", [] { (leaf({1, 2}) * 2).backward(ones({1, 2})); }));
}

TEST(Engine, GivesDerivativesOfAnyOrder) {
  const Tensor x = leaf({2});
  Tensor y = pow(x, 5);
  for (const double expected : {80, 160, 240, 240, 120}) {
    y = autograd::grad(y, x, {}, {.create_graph = true})[0];
    EXPECT_DOUBLE_EQ(y.item<double>(), expected);
  }
}

TEST(Engine, RunsANodeOnlyForTheEdgesThatAreWanted) {
  std::vector<std::pair<bool, bool>> asked;
  const CustomFunction product(
      "Product",
      [](Context& ctx, TensorList in) {
        ctx.save(in);
        return Tensors{in[0] * in[1]};
      },
      [&](Context& ctx, TensorList g) {
        asked.emplace_back(ctx.needs_input_grad(0), ctx.needs_input_grad(1));
        return Tensors{g[0] * ctx.saved(1), g[0] * ctx.saved(0)};
      });
  const Tensor x = leaf({2}), w = leaf({5});
  const Tensor y = product({x, w})[0];
  autograd::backward(y, {}, x, {.retain_graph = true});
  EXPECT_FALSE(w.grad().defined());
  autograd::backward(y, {}, w);
  EXPECT_EQ(asked, (std::vector<std::pair<bool, bool>>{{true, false}, {false, true}}));
  EXPECT_EQ(numbers(cat({x.grad(), w.grad()})), (Numbers{5, 2}));
  EXPECT_TRUE(throws_with<Error>("retain_graph", [&] { y.backward(); }));
}

TEST(Engine, DifferentiatesAndFreesADeepGraphWithoutRecursion) {
  const Tensor x = leaf({1});
  Tensor y = x;
  for (int i = 0; i < 200'000; ++i) y = y + x;
  y.backward();
  EXPECT_EQ(x.grad().item<double>(), 200'001);
}

TEST(Engine, RefusesAnEdgeThatLeadsNowhere) {
  const Tensor x = leaf({1});
  const autograd::Edge loss = autograd::gradient_edge(x * x), nowhere = autograd::gradient_edge(ones({}));
  EXPECT_THROW(autograd::backward_from(nowhere, {}, {}), Error);
  EXPECT_THROW(autograd::grad_between(loss, nowhere, {}), Error);
  EXPECT_THROW(autograd::grad_between(autograd::Edge{loss.node, 1}, loss, {}), Error);
  EXPECT_THROW(autograd::backward_input_half(nowhere, {}, {}), Error);
}

TEST(Engine, ALeafWithADifferentiableGradientIsFreed) {
  auto memory = std::make_shared<Numbers>(Numbers{1, 2});
  const std::weak_ptr<Numbers> watcher = memory;
  {
    double* data = memory->data();
    const Tensor x = from_memory(data, DType::float64, {2}, {}, std::move(memory)).requires_grad_();
    autograd::backward((x * x.view({2, 1})).sum(), {}, {}, {.create_graph = true});
    EXPECT_TRUE(x.grad().requires_grad());
  }
  EXPECT_TRUE(watcher.expired());
}

TEST(Engine, AGraphOutlivesItsLeaves) {
  const Tensor kept = leaf({2});
  (kept * leaf({7})).backward();
  EXPECT_EQ(kept.grad().item<double>(), 7);
}

TEST(Hooks, ChainUntilRemovedAndMayNotChangeMetadata) {
  const Tensor x = leaf({1});
  const autograd::HookHandle doubling = autograd::register_hook(x, [](const Tensor& g) { return g * 2; });
  double seen = 0;
  autograd::register_post_accumulate_hook(x, [&](const Tensor& tensor) { seen = tensor.grad().item<double>(); });
  (x * 3).backward();
  doubling.remove();
  (x * 3).backward();
  EXPECT_EQ(seen, 9);
  autograd::register_hook(x, [](const Tensor& g) { return g.to(DType::float32); });
  EXPECT_TRUE(throws_with<Error>("changed the dtype", [&] { (x * 3).backward(); }));
}

TEST(Anomaly, StopsAtTheFirstNan) {
  autograd::set_anomaly_detection({.enabled = true});
  EXPECT_TRUE(throws_with<Error>("'SqrtBackward0' returned nan", [] { (sqrt(leaf({0})) * 0).backward(); }));
  autograd::set_anomaly_detection({});
}

TEST(Draw, ShowsShapesAndSavedBytesAndEscapesNames) {
  const Tensor x = leaf({1, 2, 3});
  const std::string dot = autograd::to_dot(exp(x).sum(), {{"a \"b\"", x}});
  EXPECT_NE(dot.find(R"(ExpBackward0\nfloat64 [3]\nsaved: 24 bytes)"), std::string::npos) << dot;
  EXPECT_NE(dot.find(R"(label="a \"b\"\nfloat64 [3]")"), std::string::npos) << dot;
}

}  // namespace
}  // namespace pullback::test
