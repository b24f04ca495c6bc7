// Trains a small network to tell the two arms of a spiral apart.
#include <fmt/core.h>
#include <pullback/pullback.h>

int main() {
  pb::manual_seed(0);
  const pb::Tensor labels = pb::randint(0, 2, {512});
  const pb::Tensor radius = 0.1 + pb::rand({512});
  const pb::Tensor angle = 6 * radius + 3.14159 * labels;
  const pb::Tensor points = pb::stack({radius * pb::cos(angle), radius * pb::sin(angle)}, 1);

  const pb::nn::Sequential model(
      pb::nn::Linear(2, 32), pb::relu, pb::nn::Linear(32, 32), pb::relu, pb::nn::Linear(32, 2));
  pb::optim::AdamW optimizer(model.parameters(), {.lr = 1e-2});

  for (int step = 0; step < 300; ++step) {
    optimizer.zero_grad();
    const auto loss = pb::cross_entropy(model(points), labels);
    loss.backward();
    optimizer.step();
    if (step % 50 == 0) fmt::print("step {:3}  loss {:.4f}\n", step, loss.item<double>());
  }

  const pb::NoGrad no_grad;
  const auto accuracy = pb::eq(pb::argmax(model(points), 1), labels).to(pb::DType::float32).mean().item<double>();
  fmt::print("accuracy {:.3f}\n", accuracy);
  return accuracy > 0.99 ? 0 : 1;
}
