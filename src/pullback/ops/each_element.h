// Turns a function of numbers into a pointwise op. Unlike a formula it may branch and loop, but it is neither
// vectorised nor fused.
#pragma once

#include "pullback/ops/pointwise.h"

namespace pullback::detail {

void map_elements(const Call& call, const Tensor& out, double (*function)(double));
void map_elements(const Call& call, const Tensor& out, double (*function)(double, double));
void map_elements(const Call& call, const Tensor& out, int64_t (*function)(int64_t, int64_t));

/// A pointwise op with a kernel of its own. Each pullback serves forward mode as well.
template <Promotion promotion = Promotion::floating>
OpBuilder mapping(std::string_view name, std::string_view signature, void (*kernel)(const Call&, TensorList)) {
  return OpBuilder({
      .name = name,
      .signature = signature,
      .shape_rule = [](const Call& call) { return pointwise_shape(call, promotion); },
      .kernel = kernel,
      .forward = Forward::diagonal,
      .batching = Batching::broadcast,
      .is_pointwise = true,
      .has_in_place_form = true,
  });
}

template <auto function, Promotion promotion = Promotion::floating>
OpBuilder each_element(std::string_view name, std::string_view signature = kUnary) {
  return mapping<promotion>(
      name, signature, [](const Call& call, TensorList out) { map_elements(call, out[0], +function); });
}

}  // namespace pullback::detail
