// Checkpoints whose tensors span several blocks of a file, and saving in the background.
#include "support/scratch_folder.h"
#include "support/tensors.h"

namespace pullback::distributed {
namespace {

TEST(CheckpointBlocks, TensorsOfAnyStridesAndRowLengthsComeBack) {
  const ScratchFolder folder;
  const Tensor values = arange(900'000);
  const StateDict saved{
      {"long rows", values.view({450'000, 2}).transpose(0, 1)},
      {"short rows", values.view({900, 1000}).transpose(0, 1)},
      {"mask", values.narrow(0, 0, 7) > 3},
      {"scalar", values.select(0, 5)}};
  save_checkpoint(folder.path(), saved);
  StateDict loaded;
  for (const auto& [name, meta] : checkpoint_tensors(folder.path())) loaded[name] = zeros(meta.shape(), {meta.dtype()});
  load_checkpoint(folder.path(), loaded);
  for (const auto& [name, tensor] : saved) EXPECT_TRUE(equal(loaded.at(name), tensor)) << name;
}

TEST(CheckpointBlocks, OnlyThoseThatAreNeededAreRead) {
  const ScratchFolder folder;
  save_checkpoint(folder.path(), {{"a", ones({3})}, {"b", ones({600'000})}});
  std::string bytes = io::read_file(folder / "part-0-of-rank-0.safetensors");
  bytes.back() ^= 1;
  io::replace_file(folder / "part-0-of-rank-0.safetensors", bytes);
  const Tensor a = zeros({3});
  load_checkpoint(folder.path(), {{"a", a}});
  EXPECT_EQ(test::numbers(a), (test::Numbers{1, 1, 1}));
  EXPECT_TRUE(throws_with<IoError>("checksum", [&] { load_checkpoint(folder.path(), {{"b", zeros({600'000})}}); }));
}

TEST(BackgroundSave, KeepsTheValuesOfItsCallAndComesBeforeALoad) {
  const ScratchFolder folder;
  const Tensor x = zeros({100'000}), loaded = zeros({100'000});
  for (int step = 1; step <= 3; ++step) {
    x.fill_(step);
    async_save_checkpoint(folder.path(), {{"x", x}}, {{"step", std::to_string(step)}});
    x.fill_(-1);
  }
  EXPECT_EQ(load_checkpoint(folder.path(), {{"x", loaded}}).at("step"), "3");
  EXPECT_TRUE(equal(loaded, full({100'000}, 3.0)));
}

TEST(BackgroundSave, GivesItsErrorToTheFuture) {
  const ScratchFolder folder;
  io::replace_file(folder / "file", "");
  const std::shared_future<void> end = async_save_checkpoint(folder / "file", {{"x", ones({1})}});
  EXPECT_TRUE(throws_with<IoError>("rank 0 could not save", [&] { end.get(); }));
}

}  // namespace
}  // namespace pullback::distributed
