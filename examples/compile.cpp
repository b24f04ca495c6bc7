// Compiles a loss that has a custom function, and shows what it saves for backward.
#include <fmt/core.h>
#include <pullback/pullback.h>

int main() {
  const pb::autograd::CustomFunction round_through(
      "RoundThrough", [](auto&, pb::TensorList x) { return pb::Tensors{pb::round(x[0])}; },
      [](auto&, pb::TensorList grad) { return pb::Tensors{grad[0]}; });
  const pb::Tensor weight = pb::randn({64, 64}).requires_grad_();
  const auto loss = [&](const pb::Tensor& x) {
    const pb::Tensor levels = round_through(8 * pb::tanh(pb::matmul(x, weight)))[0];
    return pb::square(pb::sigmoid(levels)).mean();
  };
  const pb::Tensor x = pb::randn({256, 64});

  for (const auto partitioner : {pb::Partitioner::save_all, pb::Partitioner::min_cut}) {
    fmt::print("{}\n", pb::explain(loss, {.partitioner = partitioner})(x).summary());
  }

  const auto fast = pb::compile(loss, {.fullgraph = true});
  const pb::Tensor compiled = pb::autograd::grad(fast(x), weight)[0], eager = pb::autograd::grad(loss(x), weight)[0];
  return pb::allclose(compiled, eager, 1e-4, 1e-6) ? 0 : 1;
}
