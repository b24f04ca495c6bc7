#include <fstream>

#include "support/scratch_folder.h"
#include "support/tensors.h"

namespace pullback::test {
namespace {

Tensors pooled(const Tensor& weight, const Tensor& x) { return {tanh(matmul(x, weight)).mean(0).reshape({-1, 2})}; }

ExportedModule export_pooled(const Tensor& weight) {
  return export_function([&](TensorList x) { return pooled(weight, x[0]); }, random_doubles({5, 3}),
                         {{"weight", weight}}, {{0, 0, "batch"}});
}

TEST(Export, ALoadedProgramServesOtherSizesAndTrains) {
  const ScratchFolder folder;
  const Tensor weight = random_doubles({3, 4}).requires_grad_(), x = random_doubles({9, 3});
  export_pooled(weight).save(folder / "program");
  const ExportedModule loaded = ExportedModule::load(folder / "program");
  EXPECT_TRUE(near(loaded(x)[0], pooled(weight, x)[0]));
  loaded(x)[0].sum().backward();
  EXPECT_TRUE(near(loaded.parameters().at(0).grad(), autograd::grad(pooled(weight, x)[0].sum(), weight)[0]));
  EXPECT_TRUE(throws_with<Error>("[batch, 3]", [&] { loaded(random_doubles({9, 4})); }));
}

TEST(Export, RefusesDamagedLaterAndForeignFiles) {
  const ScratchFolder folder;
  const auto path = folder / "program";
  const auto load_with = [&](const std::string& key, const std::string& value) {
    export_pooled(random_doubles({3, 4})).save(path);
    auto [tensors, metadata] = io::load_safetensors(path);
    metadata[key] = value;
    io::save_safetensors(path, tensors, metadata);
    ExportedModule::load(path);
  };
  EXPECT_TRUE(throws_with<IoError>("version 4", [&] { load_with("version", "4"); }));
  EXPECT_TRUE(throws_with<IoError>("damaged", [&] { load_with("program", "{}"); }));
  EXPECT_TRUE(throws_with<IoError>("not an exported program", [&] { load_with("format", "pt"); }));
}

TEST(Export, TheStateDictHasTheBuffers) {
  const Tensor shift = ones({2});
  ExportedModule module = export_function(
      [&](TensorList x) { return Tensors{x[0] + shift}; }, zeros({2}), {{"shift", shift, StoredTensor::Role::buffer}});
  EXPECT_TRUE(module.parameters().empty());
  module.load_state_dict({{"shift", full({2}, 3.0)}});
  EXPECT_EQ(numbers(module(ones({2}))[0]), (Numbers{4, 4}));
}

TEST(Export, StoresNoTwoTensorsUnderOneName) {
  const ScratchFolder folder;
  const Tensor named = full({2}, 2.0), unnamed = full({2}, 3.0);
  const auto function = [&](TensorList x) { return Tensors{x[0] * named + unnamed}; };
  export_function(function, zeros({2}), {{"_constant1", named}}).save(folder / "program");
  EXPECT_EQ(numbers(ExportedModule::load(folder / "program")(ones({2}))[0]), (Numbers{5, 5}));
  EXPECT_THROW(export_function(function, zeros({2}), {{"weight", named}, {"weight", unnamed}}), ValueError);
}

}  // namespace
}  // namespace pullback::test
