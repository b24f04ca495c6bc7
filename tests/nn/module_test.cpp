#include <gtest/gtest.h>

#include "pullback/pullback.h"
#include "support/error_message.h"

namespace pullback::nn {
namespace {

struct TiedModel : Module {
  explicit TiedModel(TensorOptions tensors = {})
      : table(5, 3, {.tensors = tensors}), head(3, 5, {.bias = false, .tensors = tensors}) {
    head.weight = table.weight;
  }
  Members members() const override { return {{"table", table}, {"head", head}, {"drops", drops}, {"norms", norms}}; }

  Embedding table;
  Linear head;
  std::vector<Dropout> drops{2};
  std::vector<LayerNorm> norms{LayerNorm({3}, {.bias = false})};
};

std::vector<std::string> parameter_names(const Module& module) {
  std::vector<std::string> names;
  for (const auto& [name, parameter] : module.named_parameters()) names.push_back(name);
  return names;
}

TEST(Module, ListsASharedParameterOnceButSavesItUnderEachName) {
  const TiedModel model;
  EXPECT_EQ(parameter_names(model), (std::vector<std::string>{"table.weight", "norms.0.weight"}));
  EXPECT_EQ(model.state_dict().size(), 3);
  EXPECT_FALSE(model.state_dict().at("head.weight").requires_grad());
}

TEST(Module, ModeReachesChildrenAfterAMove) {
  TiedModel original;
  TiedModel moved = std::move(original);
  moved.eval();
  EXPECT_FALSE(moved.drops[1].is_training());
  moved.train();
  EXPECT_TRUE(moved.drops[1].is_training());
}

TEST(Module, LoadingCopiesIntoTheSameParameters) {
  Linear layer(2, 1);
  const Tensor weight = layer.weight;
  const StateDict state = {{"weight", tensor({1.0F, 2.0F}).view({1, 2})}, {"bias", tensor({3.0F})}};
  layer.load_state_dict(state);
  state.at("bias").zero_();
  EXPECT_TRUE(layer.weight.is_same(weight));
  EXPECT_EQ(layer(tensor({10.0F, 100.0F})).item<float>(), 213);
}

TEST(Module, AssigningFillsAMetaModelAndKeepsItsTies) {
  const TiedModel source;
  TiedModel model({.device = Device::meta});
  model.load_state_dict(source.state_dict(), {.assign = true});
  EXPECT_EQ(model.table.weight.data_ptr(), source.table.weight.data_ptr());
  EXPECT_TRUE(model.head.weight.is_same(model.table.weight));
  EXPECT_TRUE(model.head.weight.requires_grad());
}

TEST(Module, StateThatDoesNotFitIsNamedAndChangesNothing) {
  Linear layer(2, 1);
  const Tensor before = layer.weight.detach().clone();
  const auto refuses = [&](const StateDict& state, std::string_view message) {
    return throws_with<ValueError>(message, [&] { layer.load_state_dict(state); });
  };
  const Tensor weight = ones({1, 2});
  EXPECT_TRUE(refuses({{"weight", weight}}, "bias is missing"));
  EXPECT_TRUE(refuses({{"weight", weight}, {"bias", ones({2})}}, "bias has the shape [2], but [1]"));
  EXPECT_TRUE(refuses({{"weight", weight}, {"bias", ones({1})}, {"gain", ones({1})}}, "no place for the tensor gain"));
  EXPECT_TRUE(equal(layer.weight, before));
}

TEST(Sequential, MixesModulesAndFunctions) {
  const Sequential model(Linear(1, 1), [](const Tensor& x) { return x * x; }, Linear(1, 1, {.bias = false}));
  EXPECT_EQ(parameter_names(model), (std::vector<std::string>{"0.weight", "0.bias", "2.weight"}));
  for (const Tensor& parameter : model.parameters()) init::constant_(parameter, 2);
  EXPECT_EQ(model(tensor({3.0F})).item<float>(), 128);
}

struct ListedTwice : Module {
  explicit ListedTwice(std::string second_name) : second_name(std::move(second_name)) {}
  Members members() const override { return {{"encoder", layer}, {second_name, layer}}; }

  Linear layer{2, 2, {.bias = false}};
  std::string second_name;
};

TEST(Module, AssignsAMemberThatIsListedUnderTwoNames) {
  ListedTwice model("decoder");
  const Tensor weight = ones({2, 2});
  model.load_state_dict({{"encoder.weight", weight}, {"decoder.weight", weight}}, {.assign = true});
  EXPECT_EQ(model.layer.weight.data_ptr(), weight.data_ptr());
  EXPECT_TRUE(model.layer.weight.requires_grad());
}

TEST(Module, RefusesToSaveTwoMembersUnderOneName) {
  EXPECT_TRUE(throws_with<ValueError>("encoder.weight", [] { ListedTwice("encoder").state_dict(); }));
}

}  // namespace
}  // namespace pullback::nn
