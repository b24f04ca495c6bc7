#include "apps/models/layers.h"

#include <numeric>

namespace pullback::apps {

Weight& WeightScope::declare(std::string_view name, Shape shape, Weight::Role role,
                             std::optional<TensorCut> cut) const {
  weights.push_back(
      {.name = prefix + std::string(name),
       .shape = std::move(shape),
       .role = role,
       .place = place,
       .block = block,
       .cut = std::move(cut),
       .trains = adapter == nullptr});
  return weights.back();
}

Norm::Norm(const WeightScope& scope, std::string_view name, int64_t width)
    : kind_(scope.config.norm), eps_(scope.config.norm_eps) {
  if (name.empty()) return;
  gain_ = &scope.declare(fmt::format("{}.weight", name), {width}, Weight::Role::gain);
  if (kind_ == NormKind::layer) bias_ = &scope.declare(fmt::format("{}.bias", name), {width}, Weight::Role::bias);
}

Tensor Norm::normalize(const Tensor& x, const Tensor& gain) const {
  if (kind_ == NormKind::layer) return layer_norm(x, gain.shape(), gain, bias_->value, eps_);
  return rms_norm(x, gain.shape(), kind_ == NormKind::rms_from_zero ? gain + 1 : gain, eps_);
}

LinearLayer LinearLayer::inward(const WeightScope& scope, std::string_view name, std::vector<int64_t> sections,
                                int64_t units, bool has_bias) {
  const int64_t outputs = std::reduce(sections.begin(), sections.end());
  return {scope, name, scope.config.width, outputs, {0, units, std::move(sections)}, has_bias};
}

LinearLayer LinearLayer::outward(const WeightScope& scope, std::string_view name, int64_t inputs, int64_t units,
                                 bool has_bias) {
  return {scope, name, inputs, scope.config.width, {1, units, {inputs}}, has_bias};
}

// `cut` is that of a matrix of [outputs, inputs].
LinearLayer::LinearLayer(const WeightScope& scope, std::string_view name, int64_t inputs, int64_t outputs,
                         const TensorCut& cut, bool has_bias)
    : is_outward_(cut.axis == 1) {
  using enum Weight::Role;
  const auto named = [&](std::string_view part) { return fmt::format("{}.{}", name, part); };
  const auto cut_of_outputs = is_outward_ ? std::nullopt : std::optional(cut);
  const auto cut_of_inputs = is_outward_ ? std::optional(cut) : std::nullopt;

  Weight& weight = scope.declare(named("weight"), {outputs, inputs}, is_outward_ ? residual_matrix : matrix, cut);
  if (scope.config.stores_transposed) {
    weight.is_transposed = true;
    weight.shape = {inputs, outputs};
    weight.cut->axis = 1 - cut.axis;
  }
  weight_ = &weight;
  if (has_bias) bias_ = &scope.declare(named("bias"), {outputs}, bias, cut_of_outputs);

  if (scope.adapter == nullptr || !scope.adapter->adapts(scope.prefix + std::string(name))) return;
  adapter_ = scope.adapter;
  const WeightScope trained{
      scope.weights, scope.config, nullptr, std::string(kAdapterPrefix) + scope.prefix, scope.place, scope.block};
  const auto declare =
      [&](std::string_view part, Shape shape, Weight::Role role, const std::optional<TensorCut>& own_cut) {
        Weight& declared = trained.declare(named(part), std::move(shape), role, own_cut);
        declared.adapted = weight_;
        return &declared;
      };
  down_ = declare("lora_A.weight", {adapter_->rank, inputs}, lora_down, cut_of_inputs);
  up_ = declare("lora_B.weight", {outputs, adapter_->rank}, lora_up, cut_of_outputs);
  if (adapter_->dora) magnitude_ = declare("lora_magnitude_vector", {outputs}, dora_magnitude, cut_of_outputs);
}

void LinearLayer::finish_loading(const Pass& pass, bool is_new) {
  if (magnitude_ == nullptr) return;
  const NoGrad no_grad;
  squared_lengths_ = sum_of_squares(unpack_weight(weight_->packed), 1);
  if (is_new) magnitude_->value.copy_(adapted_lengths(pass));
}

Tensor LinearLayer::base_product(const Tensor& input, const Tensor& bias) const {
  if (weight_->packed.defined()) return packed_linear(input, weight_->packed, bias);
  if (!weight_->is_transposed) return linear(input, weight_->value, bias);
  return bias.defined() ? affine(input, weight_->value, bias) : matmul(input, weight_->value);
}

// |W + sBA|² is |W|² + 2s <W Aᵀ, B> + s² <B A Aᵀ, B> for each row, which needs no matrix of W's size.
Tensor LinearLayer::adapted_lengths(const Pass& pass) const {
  const NoGrad no_grad;
  const Tensor &down = down_->value, &up = up_->value;
  const double scale = adapter_->scale();
  const Tensor cross = packed_linear(down, weight_->packed).t(), own = matmul(up, matmul(down, down.t()));
  const Tensor squares = squared_lengths_ + sum((2 * scale * cross + scale * scale * own) * up, 1);
  return sqrt(is_outward_ ? pass.summed(squares) : squares);
}

Tensor LinearLayer::adapted_product(const Tensor& input, const Tensor& bias, const Pass& pass) const {
  // Of the two matrices, the one that tensor parallelism does not cut serves every rank.
  const Tensor down = is_outward_ ? down_->value : pass.shared(down_->value);
  const Tensor up = is_outward_ ? pass.shared(up_->value) : up_->value;
  const PackedWeight& frozen = weight_->packed;
  const double scale = adapter_->scale();
  const Tensor kept = pass.dropped(input, adapter_->dropout);
  const bool drops = !kept.is_same(input);

  if (magnitude_ == nullptr) {
    if (!drops) return lora_linear(input, frozen, bias, down, up, scale);
    return add(packed_linear(input, frozen, bias), linear(linear(kept, down), up), scale);
  }
  // DoRA treats the lengths as constants. Dropout applies to all that the adapter changes, and to nothing else.
  const Tensor magnitude = is_outward_ ? pass.shared(magnitude_->value) : magnitude_->value;
  Tensor output = lora_linear(kept, frozen, {}, down, up, scale) * (magnitude / adapted_lengths(pass));
  if (drops) output = output + packed_linear(input - kept, frozen);
  return bias.defined() ? output + bias : output;
}

Tensor LinearLayer::operator()(const Tensor& input, const Pass& pass) const {
  const Tensor bias = bias_ != nullptr ? bias_->value : Tensor();
  const auto product = [&](const Tensor& added) {
    return adapter_ != nullptr && pass.uses_adapter ? adapted_product(input, added, pass) : base_product(input, added);
  };
  if (!is_outward_ || !pass.tensor_ranks) return product(bias);
  const Tensor total = pass.summed(product({}));
  return bias.defined() ? total + bias : total;
}

}  // namespace pullback::apps
