// Layers applied one after another.
#pragma once

#include <concepts>
#include <string>
#include <tuple>
#include <utility>

#include "pullback/nn/activations.h"
#include "pullback/nn/module.h"

namespace pullback::nn {

/// A layer is a module, an activation, or any function from a tensor to a tensor:
/// `Sequential(Linear(4, 8), relu, Linear(8, 2))`. Parameters are named by their layer's position, as in "2.weight".
template <class... Layers>
struct Sequential : Module {
  explicit Sequential(Layers... layers) : layers(std::move(layers)...) {}

  Tensor operator()(Tensor value) const {
    std::apply([&](const auto&... layer) { ((value = call(layer, value)), ...); }, layers);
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

 private:
  template <class Layer>
  static Tensor call(const Layer& layer, const Tensor& input) {
    if constexpr (std::is_pointer_v<Layer> && !std::invocable<Layer, const Tensor&>) {
      return detail::call_with_defaults(layer, input);
    } else {
      return layer(input);
    }
  }
};

}  // namespace pullback::nn
