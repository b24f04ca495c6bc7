// Fits a pair potential to the energies and forces of some atoms. The forces are a gradient, so the loss needs a second
// derivative. The data stay in the program's own arrays.
#include <fmt/core.h>
#include <pullback/pullback.h>

#include <array>
#include <cmath>
#include <random>
#include <vector>

namespace {

constexpr int64_t kFrames = 32, kAtoms = 4;
using Vector3 = std::array<double, 3>;

struct Trajectory {
  std::vector<Vector3> positions = std::vector<Vector3>(kFrames * kAtoms);
  std::vector<Vector3> forces = std::vector<Vector3>(kFrames * kAtoms);
  std::vector<double> energies = std::vector<double>(kFrames);
};

/// Stands for a simulation: shaken tetrahedra, whose atoms attract each other by Morse's potential.
Trajectory simulate() {
  constexpr std::array<Vector3, kAtoms> kCorners{{{0, 0, 0}, {0.8, 0.8, 0}, {0.8, 0, 0.8}, {0, 0.8, 0.8}}};
  std::mt19937 engine(1);
  std::uniform_real_distribution shake(-0.15, 0.15);
  Trajectory found;
  for (int64_t i = 0; i < kFrames * kAtoms; ++i) {
    for (int c = 0; c < 3; ++c) found.positions[i][c] = kCorners[i % kAtoms][c] + shake(engine);
    for (int64_t j = i - i % kAtoms; j < i; ++j) {
      const Vector3 &a = found.positions[i], &b = found.positions[j];
      const double distance = std::hypot(a[0] - b[0], a[1] - b[1], a[2] - b[2]), decay = std::exp(1 - distance);
      found.energies[i / kAtoms] += (1 - decay) * (1 - decay);
      for (int c = 0; c < 3; ++c) {
        const double pull = 2 * (1 - decay) * decay * (a[c] - b[c]) / distance;
        found.forces[i][c] -= pull;
        found.forces[j][c] += pull;
      }
    }
  }
  return found;
}

/// A tensor over an array, without a copy.
pb::Tensor borrow(void* data, pb::ShapeRef shape) {
  return pb::from_memory(data, pb::DType::float64, shape, {}, nullptr);
}

}  // namespace

int main() {
  Trajectory data = simulate();
  const pb::Tensor positions = borrow(data.positions.data(), {kFrames, kAtoms, 3}).requires_grad_();
  const pb::Tensor forces = borrow(data.forces.data(), {kFrames, kAtoms, 3});
  const pb::Tensor energies = borrow(data.energies.data(), {kFrames});

  pb::manual_seed(0);
  pb::nn::Sequential pair_energy(pb::nn::Linear(1, 16), pb::nn::Tanh(), pb::nn::Linear(16, 1));
  pair_energy.to(pb::DType::float64);
  const pb::Tensor pairs = pb::triu_indices(kAtoms, kAtoms, 1);

  const auto loss_with_gradients = [&] {
    const pb::Tensor gaps = positions.index_select(1, pairs[0]) - positions.index_select(1, pairs[1]);
    const pb::Tensor energy = pair_energy(gaps.norm(2, -1, true)).sum({1, 2});
    const pb::Tensor force = -pb::autograd::grad(energy.sum(), positions, {}, {.create_graph = true})[0];
    pb::Tensor loss = (energy - energies).pow(2).mean() + (force - forces).pow(2).mean();
    pair_energy.zero_grad();
    pb::autograd::backward(loss, {}, pair_energy.parameters());
    return loss;
  };

  pb::optim::Lbfgs optimizer(pair_energy.parameters(), {.max_iterations = 50, .line_search = true});
  for (int step = 0; step < 4; ++step)
    fmt::print("step {}  loss {:.2e}\n", step, optimizer.step(loss_with_gradients).item<double>());
  const auto loss = loss_with_gradients().item<double>();
  fmt::print("final   loss {:.2e}\n", loss);
  return loss < 1e-4 ? 0 : 1;
}
