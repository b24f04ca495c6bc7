// Layers applied one after another.
#pragma once

#include <concepts>
#include <string>
#include <tuple>
#include <utility>

#include "pullback/nn/module.h"

namespace pullback::nn {

/// A layer is a module, or any function from a tensor to a tensor: `Sequential(Linear(4, 8), relu, Linear(8, 2))`.
/// Parameters are named by their layer's position, as in "2.weight".
template <std::invocable<const Tensor&>... Layers>
struct Sequential : Module {
  explicit Sequential(Layers... layers) : layers(std::move(layers)...) {}

  Tensor operator()(Tensor value) const {
    std::apply([&](const auto&... layer) { ((value = layer(value)), ...); }, layers);
    return value;
  }

  Members members() const override {
    Members children;
    int position = 0;
    const auto add = [&]<class Layer>(const Layer& layer) {
      if constexpr (std::derived_from<Layer, Module>) children.emplace_back(std::to_string(position), layer);
      ++position;
    };
    std::apply([&](const auto&... layer) { (add(layer), ...); }, layers);
    return children;
  }

  std::tuple<Layers...> layers;
};

}  // namespace pullback::nn
