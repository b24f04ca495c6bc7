#include "support/tensors.h"

namespace pullback::test {
namespace {

using detail::unwrap_if_dead;

/// The cube, with a derivative ten times the true one so that its use shows.
struct SteepCube {
  static Tensors forward(autograd::Context& ctx, TensorList x) {
    ctx.save(x);
    return {pow(x[0], 3)};
  }
  static Tensors backward(autograd::Context& ctx, TensorList g) { return {30 * square(ctx.saved(0)) * g[0]}; }
  static Tensors jvp(autograd::Context& ctx, TensorList t) { return backward(ctx, t); }
};

TEST(Func, JacobiansAndTheHessianMatchTheClosedForm) {
  const Tensor matrix = random_doubles({3, 2}), x = random_doubles({2});
  const auto f = [&](TensorList in) { return matmul(matrix, sin(in[0])); };
  EXPECT_TRUE(near(func::jacrev(f, x).derivatives[0], matrix * cos(x)));
  EXPECT_TRUE(near(func::jacrev(f, x, 2).derivatives[0], matrix * cos(x)));
  EXPECT_TRUE(near(func::jacfwd(f, x).derivatives[0], matrix * cos(x)));
  EXPECT_TRUE(near(func::hessian(f, x)[0], diag_embed(-matrix * sin(x))));
}

TEST(Func, PerSampleGradientsMatchALoop) {
  const Tensor weight = random_doubles({3, 4}), xs = random_doubles({5, 4}), labels = tensor<int64_t>({0, 2, 1, 1, 0});
  const auto gradient = [&](TensorList sample) {
    return func::grad(
        [&](TensorList w) { return cross_entropy(linear(layer_norm(sample[0], {4}), w[0]), sample[1]); }, weight);
  };
  const Tensor all = func::vmap(gradient, {xs, labels})[0];
  for (int64_t i = 0; i < 5; ++i) EXPECT_TRUE(near(all[i], gradient({xs[i], labels[i]})[0]));
}

TEST(Func, ACustomFunctionKeepsItsRulesInEveryNesting) {
  const auto cube = autograd::CustomFunction::of<SteepCube>("SteepCube");
  const Tensor x = tensor({1.0, 2.0});
  const auto slope = [&](TensorList in) { return func::grad(cube, in); };
  const auto total = [&](TensorList in) { return func::vmap(cube, in)[0].sum(); };
  EXPECT_EQ(numbers(func::vmap(slope, x)[0]), (Numbers{30, 120}));
  EXPECT_EQ(numbers(func::grad(total, x)[0]), (Numbers{30, 120}));
  EXPECT_EQ(numbers(func::hessian(total, x)[0]), (Numbers{60, 0, 0, 120}));
}

TEST(Func, ATensorThatOutlivesItsTransformIsUnwrappedOrRefused) {
  Tensor kept;
  const auto keep = [&](TensorList in) {
    kept = in[0] * 2;
    return Tensors{in[0].sum()};
  };
  func::grad(keep, tensor({1.0, 2.0}));
  EXPECT_FALSE(unwrap_if_dead(kept).requires_grad());
  EXPECT_EQ(numbers(kept + 1), (Numbers{3, 5}));
  func::vmap(keep, tensor({1.0, 2.0}));
  EXPECT_TRUE(throws_with<Error>("escaped from vmap", [&] { kept + 1; }));
}

struct WithoutBatchFlags : autograd::Function {
  std::string name() const override { return "WithoutBatchFlags"; }
  Tensors forward(TensorList inputs) override { return {inputs[0].clone()}; }
  Ref<autograd::FunctionContext> context(TensorList /*inputs*/, TensorList /*outputs*/) override { return nullptr; }
  std::optional<autograd::BatchedTensors> vmap(const autograd::BatchedTensors& inputs, int64_t /*size*/,
                                               autograd::Randomness /*randomness*/) override {
    return autograd::BatchedTensors{inputs.tensors, {}};
  }
};

TEST(Vmap, RefusesARuleThatDoesNotSayWhichResultsAreBatched) {
  WithoutBatchFlags function;
  EXPECT_THROW(func::vmap([&](TensorList x) { return autograd::apply(function, x); }, ones({3})), ValueError);
}

}  // namespace
}  // namespace pullback::test
