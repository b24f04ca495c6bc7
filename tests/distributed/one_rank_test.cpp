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
