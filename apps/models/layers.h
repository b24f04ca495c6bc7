// The layers that hold weights: norms, and linear layers with their adapters.
#pragma once

#include <string>

#include "apps/models/adapter_config.h"
#include "apps/models/model_config.h"
#include "apps/models/pass.h"
#include "apps/models/weight.h"

namespace pullback::apps {

/// Where a layer declares its weights.
struct WeightScope {
  Weights& weights;
  const ModelConfig& config;
  const AdapterConfig* adapter;  ///< If there is one, only its weights train.
  std::string prefix;
  Weight::Place place;
  int block = -1;

  /// Adds a weight of the base model, whose `name` follows the prefix.
  Weight& declare(std::string_view name, Shape shape, Weight::Role role, std::optional<TensorCut> cut = {}) const;
};

/// An adapter's file has this before the name of each weight.
inline constexpr std::string_view kAdapterPrefix = "base_model.model.";

/// A norm over the last axis. One without a name is the identity.
class Norm {
 public:
  Norm(const WeightScope& scope, std::string_view name, int64_t width);

  Tensor operator()(const Tensor& x) const { return gain_ != nullptr ? normalize(x, gain_->value) : x; }
  /// For an `x` that holds only this rank's heads.
  Tensor of_own_heads(const Tensor& x, const Pass& pass) const {
    return gain_ != nullptr ? normalize(x, pass.shared(gain_->value)) : x;
  }

 private:
  Tensor normalize(const Tensor& x, const Tensor& gain) const;

  NormKind kind_;
  double eps_;
  const Weight* gain_ = nullptr;
  const Weight* bias_ = nullptr;
};

/// Under tensor parallelism, a layer that leads into a block's heads or hidden units returns only this rank's outputs.
/// A layer that leads out of them takes only this rank's inputs, and returns the sum over the ranks.
class LinearLayer {
 public:
  /// The outputs are `sections`, each of which has `units` equal parts.
  static LinearLayer inward(const WeightScope& scope, std::string_view name, std::vector<int64_t> sections,
                            int64_t units, bool has_bias);
  /// The inputs have `units` equal parts.
  static LinearLayer outward(const WeightScope& scope, std::string_view name, int64_t inputs, int64_t units,
                             bool has_bias);

  /// The input of an inward layer must have passed through `Pass::shared`.
  Tensor operator()(const Tensor& input, const Pass& pass) const;

  /// Must follow loading, on the ranks that hold the layer. A DoRA adapter that is `new` gets its magnitudes here.
  void finish_loading(const Pass& pass, bool is_new);

 private:
  LinearLayer(const WeightScope& scope, std::string_view name, int64_t inputs, int64_t outputs, const TensorCut& cut,
              bool has_bias);

  Tensor base_product(const Tensor& input, const Tensor& bias) const;
  Tensor adapted_product(const Tensor& input, const Tensor& bias, const Pass& pass) const;
  /// The length of each output's weights, with the adapter's update added.
  Tensor adapted_lengths(const Pass& pass) const;

  bool is_outward_;
  const AdapterConfig* adapter_ = nullptr;  ///< Null if this layer is not adapted.
  const Weight* weight_;
  const Weight* bias_ = nullptr;
  const Weight* down_ = nullptr;
  const Weight* up_ = nullptr;
  Weight* magnitude_ = nullptr;
  Tensor squared_lengths_;  ///< For DoRA: of this rank's part of each output's frozen weights.
};

}  // namespace pullback::apps
