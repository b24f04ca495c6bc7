// Trains and compiles a model that export_model.py has saved, with no Python present.
#include <fmt/core.h>
#include <pullback/pullback.h>

int main(int argc, char** argv) {
  if (argc != 2) {
    fmt::print(stderr, "usage: {} MODEL_FILE\n", argv[0]);
    return 2;
  }
  const auto model = pb::ExportedModule::load(argv[1]);
  pb::optim::AdamW optimizer(model.parameters(), {.lr = 1e-2});
  const auto step = pb::compile([&](const pb::Tensor& points) {
    const pb::Tensor product = points.narrow(1, 0, 1) * points.narrow(1, 1, 1);
    const pb::Tensor loss = pb::mse_loss(model(points)[0], product);
    loss.backward();
    optimizer.step();
    optimizer.zero_grad();
    return loss.detach();
  });

  pb::manual_seed(0);
  for (int i = 0; i <= 400; ++i) {
    const pb::Tensor loss = step(pb::randn({200 + i % 3, 2}));
    if (i % 100 == 0) fmt::print("step {}: loss {:.4f}\n", i, loss.item<double>());
  }
  model.save(argv[1]);
}
