// Trains two layers, one on each rank, under a zero-bubble schedule. It starts its own two ranks.
#include <pullback/pullback.h>

#include <cstdio>

namespace pipelining = pb::pipelining;

int main(int /*argc*/, char** argv) {
  if (!pb::comm::is_launched()) pb::comm::launch({.ranks_per_host = 2}, {argv[0]});
  const int rank = pb::distributed::Group::world().rank();
  constexpr int kMicrobatches = 4;
  pb::manual_seed(0);
  const pb::Tensors xs = pb::chunk(pb::randn({64, 8}), kMicrobatches, 0);
  const pb::nn::Linear layer(8, 8);

  const auto forward = [&](pb::TensorList inputs, int microbatch) -> pb::Tensors {
    if (rank == 0) return {pb::tanh(layer(xs[microbatch]))};
    return {pb::mse_loss(layer(inputs[0]), pb::sin(xs[microbatch]))};
  };
  pipelining::Executor pipeline(pipelining::make_schedule("zb-h1", 2, kMicrobatches), {{rank, forward}});
  pb::optim::AdamW optimizer(layer.parameters(), {.lr = 0.02});
  for (int step = 0; step <= 100; ++step) {
    optimizer.zero_grad();
    const std::vector<pb::Tensors> losses = pipeline.step();
    optimizer.step();
    if (rank == 1 && step % 50 == 0) std::printf("step %d loss %.4f\n", step, losses[0][0].item<double>());
  }
}
