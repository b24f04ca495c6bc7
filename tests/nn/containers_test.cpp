#include "support/tensors.h"

namespace pullback::test {
namespace {

TEST(Sequential, TakesActivationsAsFunctionsAndAsLayers) {
  const Tensor x = random_doubles({2, 4});
  const nn::Sequential functions(gelu, leaky_relu, elu, softplus, tanh);
  EXPECT_TRUE(near(functions(x), tanh(softplus(elu(leaky_relu(gelu(x)))))));
  const nn::Sequential layers(nn::GELU{"tanh"}, nn::LeakyReLU{0.5}, nn::SiLU(), nn::Softmax{1}, nn::Flatten{0});
  EXPECT_TRUE(near(layers(x), softmax(silu(leaky_relu(gelu(x, "tanh"), 0.5)), 1).flatten()));
  EXPECT_THROW(nn::Sequential{softmax}(x), TypeError);
}

TEST(Module, ConvertsItsFloatsAndKeepsThemShared) {
  nn::Sequential model(nn::Linear(2, 2), nn::Linear(2, 2), nn::BatchNorm(2), nn::PReLU());
  std::get<1>(model.layers).weight = std::get<0>(model.layers).weight;
  model(randn({3, 2})).sum().backward();
  model.to(DType::float64);
  EXPECT_EQ(model.parameters().size(), 6);
  EXPECT_EQ(model.state_dict().at("2.running_mean").dtype(), DType::float64);
  EXPECT_EQ(model.state_dict().at("2.num_batches_tracked").dtype(), DType::int64);
  EXPECT_EQ(model.parameters()[0].grad().dtype(), DType::float64);
  model.zero_grad();
  EXPECT_FALSE(model.parameters()[0].grad().defined());
}

TEST(Conv, HasOneToThreeSpatialAxes) {
  const nn::Conv1d line(2, 3, 5);
  EXPECT_EQ(line(ones({1, 2, 9})).shape(), (Shape{1, 3, 5}));
  const nn::Conv3d volume(2, 4, {1, 2, 3}, {.window = {.groups = 2}});
  EXPECT_EQ(volume.weight.shape(), (Shape{4, 1, 1, 2, 3}));
  EXPECT_EQ(volume(ones({1, 2, 3, 3, 3})).shape(), (Shape{1, 4, 3, 2, 1}));
}

TEST(Transformer, AddsEachBlockToItsInput) {
  for (const bool norm_first : {false, true}) {
    nn::TransformerDecoder decoder(1, 4, 2, {.hidden_width = 6, .norm_first = norm_first});
    decoder.to(DType::float64);
    decoder.eval();
    const auto& layer = decoder.layers[0];
    const Tensor x = random_doubles({3, 2, 4}), memory = random_doubles({5, 2, 4});
    const auto add = [&](const Tensor& h, const auto& block) {
      return norm_first ? h + block(layer_norm(h, {4})) : layer_norm(h + block(h), {4});
    };
    Tensor h = add(x, [&](const Tensor& q) { return layer.self_attn(q, q, q, {.causal = true}).output; });
    h = add(h, [&](const Tensor& q) { return layer.multihead_attn(q, memory, memory).output; });
    h = add(h, [&](const Tensor& q) { return layer.linear2(relu(layer.linear1(q))); });
    EXPECT_TRUE(near(decoder(x, memory, {.causal = true}), h));
  }
}

TEST(Transformer, ACausalEncoderDoesNotSeeAhead) {
  const nn::TransformerEncoder encoder(2, 4, 2, {.hidden_width = 6, .dropout = 0, .batch_first = true});
  const Tensor x = randn({1, 5, 4});
  EXPECT_TRUE(near(encoder(x, {.causal = true}).narrow(1, 0, 3), encoder(x.narrow(1, 0, 3), {.causal = true}), 1e-5));
  EXPECT_EQ(encoder.parameters().size(), 24);
  EXPECT_TRUE(encoder.state_dict().contains("layers.1.self_attn.out_proj.weight"));
}

}  // namespace
}  // namespace pullback::test
