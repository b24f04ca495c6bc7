#include "support/tensors.h"

namespace pullback::test {
namespace {

TEST(Lbfgs, FindsTheBottomOfRosenbrocksValley) {
  const Tensor p = leaf({-1.2, 1});
  optim::Lbfgs optimizer(p, {.max_iterations = 100, .change_tolerance = 1e-14, .line_search = true});
  const Tensor first = optimizer.step([&] {
    optimizer.zero_grad();
    Tensor loss = 100 * (p[1] - p[0].square()).square() + (1 - p[0]).square();
    loss.backward();
    return loss;
  });
  EXPECT_DOUBLE_EQ(first.item<double>(), 24.2);
  EXPECT_TRUE(near(p, tensor({1.0, 1.0}), 1e-5));
}

TEST(Adam, DecaysNoWeightByDefault) {
  const Tensor p = leaf({5});
  optim::Adam optimizer(p, {.lr = 0.1});
  p.sum().backward();
  optimizer.step();
  EXPECT_NEAR(p.item<double>(), 4.9, 1e-8);
}

TEST(Rates, CountStepsFromOne) {
  EXPECT_EQ((optim::StepDecay{8, 2, 0.5}(2)), 8);
  EXPECT_EQ((optim::StepDecay{8, 2, 0.5}(3)), 4);
  EXPECT_EQ((optim::MilestoneDecay{8, {1, 3}, 0.5}(4)), 2);
  EXPECT_EQ((optim::ExponentialDecay{8, 0.5}(3)), 2);
  EXPECT_EQ((optim::LinearRamp{2, 4, 4}(3)), 3);
  EXPECT_EQ((optim::PolynomialDecay{8, 4, 2}(3)), 2);
  EXPECT_DOUBLE_EQ((optim::CosineDecay{8, 2, 4}(3)), 5);
  EXPECT_EQ((optim::CosineDecay{8, 2, 4}(99)), 2);
}

TEST(Rates, APlateauIsReportedOnceThePatienceIsSpent) {
  optim::Plateau plateau{.patience = 1};
  std::vector<bool> reports;
  for (const double loss : {3, 2, 2, 2, 2, 1}) reports.push_back(plateau(loss));
  EXPECT_EQ(reports, (std::vector{false, false, false, true, false, false}));
}

}  // namespace
}  // namespace pullback::test
