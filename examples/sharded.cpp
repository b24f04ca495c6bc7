// Fits a sharded matrix to rows that each rank has for itself. It starts its own two ranks.
#include <pullback/pullback.h>

#include <cstdio>

namespace dist = pb::distributed;

int main(int /*argc*/, char** argv) {
  if (!pb::comm::is_launched()) pb::comm::launch({.ranks_per_host = 2}, {argv[0]});
  const dist::Mesh mesh(dist::Group::world().size());
  pb::manual_seed(mesh.coordinate(0));
  const pb::Tensor rows = pb::randn({32, 4});
  const pb::Tensor targets = pb::matmul(rows, pb::arange(8.0).view({4, 2}));

  const pb::Tensor weight = dist::distribute_tensor(pb::zeros({4, 2}), mesh, dist::Shard(0)).requires_grad_();
  pb::optim::Sgd optimizer(weight, {.lr = 0.2});
  pb::Tensor loss;
  for (int step = 0; step < 100; ++step) {
    // Each rank's gradient of the whole matrix is only a term, so backward reduces and scatters it.
    loss = pb::mse_loss(pb::matmul(rows, dist::full_tensor(weight, dist::Partial())), targets);
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
  }
  const std::string picture = dist::draw_sharding(weight);
  if (mesh.coordinate(0) == 0) std::printf("%s\nloss %.6f\n", picture.c_str(), loss.item<double>());
}
