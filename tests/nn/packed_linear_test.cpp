// Packed weights, LoRA and the fused head, against the same functions written with plain ops.
#include "support/tensors.h"

namespace pullback::test {
namespace {

Tensor random_floats(ShapeRef shape) { return random_doubles(shape).to(DType::float32); }

double relative_error(const Tensor& actual, const Tensor& expected) {
  return sqrt(square(actual - expected).sum() / square(expected).sum()).item<double>();
}

/// The value of `loss()`, followed by its gradients.
template <class Loss>
Tensors with_gradients(const Tensors& leaves, const Loss& loss) {
  const Tensor value = loss();
  Tensors results = autograd::grad(value, leaves);
  results.push_back(value);
  return results;
}

void expect_close(const Tensors& actual, const Tensors& expected, double tolerance) {
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_LT(relative_error(actual[i], expected[i]), tolerance) << i;
}

TEST(PackedLinear, LoraHasTheGradientsOfItsFormula) {
  const Tensor source = random_floats({70, 130}).to(DType::bfloat16), mix = random_floats({2, 5, 70});
  const Tensor x = random_floats({2, 5, 130}).requires_grad_(), bias = random_floats({70}).requires_grad_();
  const Tensor a = random_floats({3, 130}).requires_grad_(), b = random_floats({70, 3}).requires_grad_();
  for (const Packing packing : {Packing::exact, Packing::int8, Packing::int4}) {
    const PackedWeight weight = pack_weight(source, packing);
    const Tensor matrix = unpack_weight(weight);
    const double tolerance = packing == Packing::exact ? 1e-5 : 0.03;
    EXPECT_LT(relative_error(matrix, source.to(DType::float32)), packing == Packing::int4 ? 0.09 : tolerance);
    expect_close(
        with_gradients({x, bias, a, b}, [&] { return square(lora_linear(x, weight, bias, a, b, 0.5) - mix).sum(); }),
        with_gradients({x, bias, a, b},
                       [&] { return square(linear(x, matrix, bias) + linear(linear(x, a), b) * 0.5 - mix).sum(); }),
        tolerance);
    expect_close(with_gradients({x, bias}, [&] { return square(packed_linear(x, weight, bias)).sum(); }),
                 with_gradients({x, bias}, [&] { return square(linear(x, matrix, bias)).sum(); }), tolerance);
  }
}

TEST(PackedLinear, FusedHeadHasTheGradientsOfCrossEntropy) {
  const Tensor head = (random_floats({3300, 20}) * 0.5).requires_grad_(), x = random_floats({4, 20}).requires_grad_();
  const Tensor targets = tensor(std::vector<int64_t>{3299, -100, 0, 1700});
  const PackedWeight frozen = pack_weight(head, Packing::exact);
  for (const double cap : {0.0, 3.0}) {
    const auto plain = [&] {
      return cross_entropy(cap > 0 ? tanh(linear(x, head) / cap) * cap : linear(x, head), targets);
    };
    expect_close(with_gradients({x, head}, [&] { return linear_cross_entropy(x, head, targets, {.soft_cap = cap}); }),
                 with_gradients({x, head}, plain), 1e-5);
    expect_close(with_gradients({x}, [&] { return linear_cross_entropy(x, frozen, targets, {.soft_cap = cap}); }),
                 with_gradients({x}, plain), 1e-5);
  }
}

TEST(PackedLinear, RefusesBytesOfAnotherShape) {
  PackedWeight weight = pack_weight(ones({4, 4}), Packing::int8);
  weight.outputs = 400;
  EXPECT_TRUE(throws_with<ValueError>("uint8 vector", [&] { packed_linear(ones({4}), weight); }));
  EXPECT_TRUE(throws_with<ValueError>("undefined", [&] { unpack_weight({}); }));
}

}  // namespace
}  // namespace pullback::test
