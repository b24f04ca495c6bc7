// What meshes, data parallelism, pipelines and checkpoints refuse, in a world of one rank.
#include "support/scratch_folder.h"
#include "support/tensors.h"

namespace pullback::distributed {
namespace {

using test::leaf, test::Numbers, test::numbers;

TEST(Mesh, CountsNegativeDimsFromTheEndAndRefusesOthers) {
  const Mesh mesh({1, 1});
  EXPECT_EQ(mesh.size(-1), 1);
  EXPECT_EQ(mesh.coordinate(-2), 0);
  EXPECT_THROW(mesh.size(2), IndexError);
  EXPECT_THROW(mesh.coordinate(-3), IndexError);
}

TEST(Mesh, RefusesAnEmptyGroupAndRanksOutsideTheWorld) {
  EXPECT_THROW(Mesh::of_groups({Group(std::vector<int>())}).ranks(), ValueError);
  EXPECT_THROW(Mesh({1}, {}, {int64_t{1} << 32}), ValueError);
}

TEST(DataParallel, LeavesNoHookOnParametersThatItRefuses) {
  const Tensor weight = leaf({1, 2});
  EXPECT_THROW(std::make_unique<DataParallel>(Tensors{weight * 2, weight}), ValueError);
  square(weight).sum().backward();
  EXPECT_EQ(numbers(weight.grad()), (Numbers{2, 4}));
}

TEST(DataParallel, KeepsAGradientSparseInEveryStep) {
  const Tensor table = ones({3, 2}).requires_grad_(), scale = leaf({2});
  const DataParallel replicas(Tensors{table, scale});
  for (int step = 1; step <= 3; ++step) {
    (embedding(tensor(std::vector<int64_t>{1}), table, {}, true) * scale).sum().backward();
    EXPECT_EQ(table.grad().layout(), Layout::sparse_coo);
    EXPECT_EQ(numbers(sparse::to_dense(table.grad())), (Numbers{0, 0, 2.0 * step, 2.0 * step, 0, 0}));
  }
}

TEST(DataParallel, RefusesAParameterThatIsListedTwice) {
  const Tensor weight = leaf({1, 2});
  EXPECT_TRUE(throws_with<ValueError>("parameters 0 and 1", [&] { const DataParallel twice({weight, weight}); }));
}

TEST(ShardedUnit, LeavesParametersThatItRefusesAsTheyWere) {
  const Mesh mesh({1});
  const Tensor weight = leaf({1, 2});
  EXPECT_THROW(ShardedUnit::over({weight, ones({})}, mesh), ValueError);
  EXPECT_EQ(numbers(weight), (Numbers{1, 2}));
  EXPECT_THROW(ShardedUnit::over({weight, weight}, mesh), ValueError);
  EXPECT_EQ(numbers(weight), (Numbers{1, 2}));
}

TEST(ShardedUnit, AnOptimizerRefusesTheWholeParameters) {
  const Tensor weight = leaf({1, 2});
  optim::Sgd early(weight);
  const auto unit = ShardedUnit::over(weight, Mesh({1}));
  EXPECT_TRUE(throws_with<ValueError>("shards()", [&] { const optim::Sgd late(weight); }));
  EXPECT_TRUE(throws_with<ValueError>("shards()", [&] { early.zero_grad(); }));
}

TEST(ShardedUnit, TrainingResumesFromACheckpoint) {
  struct Run {
    nn::Linear model{3, 2};
    std::shared_ptr<ShardedUnit> unit = ShardedUnit::over(model.parameters(), Mesh({1}));
    optim::AdamW optimizer{unit->shards(), {.lr = 0.1}};

    double step() {
      const Tensor x = ones({1, 3}), loss = square(unit->run(x, [&] { return Tensors{model(x)}; })[0]).sum();
      loss.backward();
      optimizer.step();
      optimizer.zero_grad();
      return loss.item<double>();
    }
  };
  const ScratchFolder folder;
  Run first, second;
  first.step();
  StateDict state = first.unit->with_shards(first.model.state_dict());
  for (const auto& [name, tensor] : first.optimizer.state_dict()) state["optimizer." + name] = tensor;
  save_checkpoint(folder.path(), state);

  load_checkpoint(folder.path(), second.unit->with_shards(second.model.state_dict()));
  EXPECT_THROW(load_optimizer_checkpoint(folder.path(), second.optimizer), ValueError);
  load_optimizer_checkpoint(folder.path(), second.optimizer, "optimizer.");
  for (int step = 0; step < 3; ++step) EXPECT_EQ(second.step(), first.step());
}

TEST(DistributedCheckpoint, NeedsNoStateForAnOptimizerThatKeepsNone) {
  const ScratchFolder folder;
  save_checkpoint(folder.path(), {{"x", ones({3})}});
  optim::Sgd plain(leaf({1})), with_momentum(leaf({1}), {.momentum = 0.9});
  load_optimizer_checkpoint(folder.path(), plain);
  EXPECT_THROW(load_optimizer_checkpoint(folder.path(), with_momentum), ValueError);
}

TEST(DistributedCheckpoint, KeepsTheDTypeOfAnEmptyTensor) {
  const ScratchFolder folder;
  save_checkpoint(folder.path(), {{"ids", zeros({0, 2}, {.dtype = DType::int64})}});
  EXPECT_EQ(checkpoint_tensors(folder.path()).at("ids").dtype(), DType::int64);
}

TEST(DistributedCheckpoint, NoticesAChangedValue) {
  const ScratchFolder folder;
  save_checkpoint(folder.path(), {{"x", ones({3})}});
  std::string bytes = io::read_file(folder / "part-0-of-rank-0.safetensors");
  bytes.back() ^= 1;
  io::replace_file(folder / "part-0-of-rank-0.safetensors", bytes);
  EXPECT_TRUE(throws_with<IoError>("checksum", [&] { load_checkpoint(folder.path(), {{"x", zeros({3})}}); }));
}

TEST(TensorParallel, RefusesAPaddingIndexOutsideTheTable) {
  const Tensor table = distribute_tensor(ones({3, 2}), Mesh({1}), Shard(0)).requires_grad_(), ids = arange(3);
  full_tensor(row_parallel_embedding(ids, table, -1)).sum().backward();
  EXPECT_EQ(numbers(full_tensor(table.grad())), (Numbers{1, 1, 1, 1, 0, 0}));
  EXPECT_THROW(row_parallel_embedding(ids, table, 3), IndexError);
}

TEST(Executor, RefusesAStageThatItCouldNotRun) {
  const pipelining::Schedule schedule = pipelining::make_schedule("gpipe", 1, 1);
  const auto forward = [](TensorList, int) { return Tensors{leaf({1})}; };
  EXPECT_THROW(pipelining::Executor(schedule, {{0, nullptr}}), ValueError);
  EXPECT_THROW(pipelining::Executor(schedule, {{0, forward, {nullptr}}}).step(), ValueError);
}

TEST(DistributedCheckpoint, AValueThatIsNotTextFailsLikeAnyOtherWrite) {
  const ScratchFolder folder;
  EXPECT_TRUE(
      throws_with<IoError>("rank 0 could not save", [&] { save_checkpoint(folder.path(), {}, {{"bytes", "\xFF"}}); }));
}

}  // namespace
}  // namespace pullback::distributed
