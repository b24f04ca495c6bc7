// A custom function, a hook, a drawn graph and per-sample gradients.
#include <pullback/pullback.h>

#include <cstdio>

// Rounds in the forward pass, and lets the gradient through as if it had not.
struct StraightThrough {
  static pb::Tensors forward(pb::autograd::Context& /*ctx*/, pb::TensorList x) { return {pb::round(x[0])}; }
  static pb::Tensors backward(pb::autograd::Context& /*ctx*/, pb::TensorList grad) { return {grad[0]}; }
};

int main() {
  const auto quantize = pb::autograd::CustomFunction::of<StraightThrough>("StraightThrough");
  const pb::Tensor weight = pb::tensor({0.6F, -1.2F}).requires_grad_();
  const pb::Tensor samples = pb::tensor({1.0F, 2.0F, 3.0F, 5.0F}).view({2, 2});
  const auto loss_of = [&](const pb::Tensor& w, const pb::Tensor& x) {
    return pb::square(pb::matmul(x, quantize(w)[0])).sum();
  };

  pb::autograd::register_hook(weight, [](const pb::Tensor& grad) { return pb::clamp(grad, -20, 20); });
  const pb::Tensor loss = loss_of(weight, samples);
  std::puts(pb::autograd::to_dot(loss, {{"weight", weight}}).c_str());
  loss.backward();
  std::printf("clipped gradient: %g %g\n", weight.grad()[0].item<double>(), weight.grad()[1].item<double>());

  const auto gradient_of = [&](pb::TensorList x) {
    return pb::func::grad([&](pb::TensorList w) { return loss_of(w[0], x[0]); }, weight);
  };
  const pb::Tensor per_sample = pb::func::vmap(gradient_of, samples)[0];
  std::printf(
      "gradient for the first sample: %g %g\n", per_sample[0][0].item<double>(), per_sample[0][1].item<double>());
  return pb::equal(per_sample, pb::tensor({-2.0F, -4.0F, -12.0F, -20.0F}).view({2, 2})) ? 0 : 1;
}
