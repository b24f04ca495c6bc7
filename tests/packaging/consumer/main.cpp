// Trains a sharded matrix through a compiled loss on two ranks, and fails unless it finds the matrix of its data.
#include <pullback/pullback.h>

namespace dist = pb::distributed;

int main(int /*argc*/, char** argv) {
  if (!pb::comm::is_launched()) pb::comm::launch({.ranks_per_host = 2}, {argv[0]});
  const dist::Mesh mesh(dist::Group::world().size());
  const pb::Tensor truth = pb::arange(8.0).view({4, 2});
  pb::manual_seed(mesh.coordinate(0));
  const pb::Tensor rows = pb::randn({64, 4}), targets = pb::matmul(rows, truth);

  const pb::Tensor weight = dist::distribute_tensor(pb::zeros({4, 2}), mesh, dist::Shard(0)).requires_grad_();
  const auto loss = pb::compile([&] {
    return pb::square(pb::matmul(rows, dist::full_tensor(weight, dist::Partial())) - targets).mean();
  });
  pb::optim::Sgd optimizer(weight, {.lr = 0.2});
  for (int step = 0; step < 100; ++step) {
    optimizer.zero_grad();
    loss().backward();
    optimizer.step();
  }
  return pb::allclose(dist::full_tensor(weight), truth, 0, 1e-3) ? 0 : 1;
}
