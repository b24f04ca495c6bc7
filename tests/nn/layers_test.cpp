#include <gtest/gtest.h>

#include "pullback/pullback.h"

namespace pullback::nn {
namespace {

double mean_square(const Tensor& values) { return square(values).mean().item<double>(); }

TEST(Linear, StartsUniformWithinOneOverTheRootOfItsInputs) {
  manual_seed(0);
  const Linear layer(400, 100);
  EXPECT_NEAR(amax(abs(layer.weight)).item<double>(), 0.05, 1e-4);
  EXPECT_NEAR(mean_square(layer.weight), 0.05 * 0.05 / 3, 2e-5);
}

TEST(Embedding, PaddingRowIsZeroAndGetsNoGradient) {
  const Embedding table(3, 1, {.padding_index = 1});
  table(tensor<int64_t>({0, 1, 2, 2})).sum().backward();
  EXPECT_EQ(table.weight[1].item<float>(), 0);
  EXPECT_EQ(table.weight.grad().to_vector<float>(), (std::vector<float>{1, 0, 2}));
}

TEST(LayerNorm, DividesByTheRootOfVariancePlusEps) {
  EXPECT_TRUE(allclose(LayerNorm({2}, {.eps = 3})(tensor({1.0F, 3.0F})), tensor({-0.5F, 0.5F})));
}

TEST(Conv2d, SumsEachWindowAndCountsEachTapsUses) {
  const Conv2d layer(1, 1, 2, {.window = {.stride = {2}, .padding = {1}}, .bias = false});
  init::constant_(layer.weight, 1);
  const Tensor output = layer(ones({1, 1, 3, 3}));
  EXPECT_EQ(output.to_vector<float>(), (std::vector<float>{1, 2, 2, 4}));
  output.sum().backward();
  EXPECT_EQ(layer.weight.grad().to_vector<float>(), (std::vector<float>{1, 2, 2, 4}));
}

TEST(Dropout, ActsOnlyInTraining) {
  manual_seed(0);
  Dropout drop(0.75);
  const Tensor input = ones({10'000});
  EXPECT_NEAR(mean_square(drop(input)), 4, 0.3);
  drop.eval();
  EXPECT_TRUE(equal(drop(input), input));
}

TEST(Init, VarianceFollowsTheFans) {
  manual_seed(0);
  const Tensor weight = empty({300, 25, 4}).requires_grad_();  // The fans are 100 in and 1200 out.
  EXPECT_NEAR(mean_square(init::kaiming_normal_(weight)) * 100, 2, 0.06);
  EXPECT_NEAR(mean_square(init::kaiming_uniform_(weight, 1)) * 100, 1, 0.03);
  EXPECT_NEAR(mean_square(init::xavier_normal_(weight)) * 650, 1, 0.03);
  EXPECT_NEAR(mean_square(init::xavier_uniform_(weight, 2)) * 650, 4, 0.12);
  EXPECT_THROW(init::xavier_normal_(empty({3})), ValueError);
}

TEST(ClipGradNorm, ScalesAllGradientsTogether) {
  const std::vector parameters = {ones({1}).requires_grad_(), ones({1}).requires_grad_(), ones({1}).requires_grad_()};
  (3 * parameters[0] + 4 * parameters[1]).backward();
  EXPECT_FLOAT_EQ(clip_grad_norm_(parameters, 1).item<float>(), 5);
  EXPECT_NEAR(parameters[0].grad().item<float>(), 0.6, 1e-6);
  EXPECT_NEAR(parameters[1].grad().item<float>(), 0.8, 1e-6);
  EXPECT_FALSE(parameters[2].grad().defined());
}

}  // namespace
}  // namespace pullback::nn
