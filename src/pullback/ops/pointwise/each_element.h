// Turns a function of numbers into a pointwise op. Unlike a formula it may branch and loop, but it is neither
// vectorised nor fused.
#pragma once

#include <type_traits>

#include "pullback/kernels/pointwise/kernel.h"
#include "pullback/ops/pointwise/pointwise_op.h"

namespace pullback::detail {

/// The loop that calls `function`, which takes one or two numbers of type `T`.
template <class T, auto function>
void element_loop(int64_t count, void* out, const void* const* inputs, unsigned repeated) {
  const auto operand = [&](size_t input, int64_t i) {
    return static_cast<const T*>(inputs[input])[i * kernels::input_step(repeated, input)];
  };
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_invocable_v<decltype(function), T>) {
      static_cast<T*>(out)[i] = function(operand(0, i));
    } else {
      static_cast<T*>(out)[i] = function(operand(0, i), operand(1, i));
    }
  }
}

/// Runs an `element_loop` over the operands, which are converted to its type, `compute`, a block at a time.
void map_elements(const Call& call, const Tensor& out, DType compute, kernels::PointwiseLoop loop);

/// The same for a function of doubles.
template <auto function>
void map_elements(const Call& call, const Tensor& out) {
  map_elements(call, out, DType::float64, element_loop<double, function>);
}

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
      name, signature, [](const Call& call, TensorList out) { map_elements<function>(call, out[0]); });
}

/// `function` takes a double or a `std::complex<double>`, and is holomorphic.
template <auto function>
OpBuilder each_real_or_complex(std::string_view name) {
  const auto kernel = [](const Call& call, TensorList out) {
    if (!out[0].is_complex()) return map_elements<function>(call, out[0]);
    map_elements(call, out[0], DType::complex128, element_loop<std::complex<double>, function>);
  };
  return mapping(name, kUnary, kernel).takes_complex();
}

/// `function` takes int64_t and uint64_t.
template <auto function>
OpBuilder each_integer(std::string_view name, std::string_view signature) {
  return mapping<Promotion::integral>(name, signature, [](const Call& call, TensorList out) {
    const DType compute = compute_dtype(operand_dtype(call, Promotion::integral));
    map_elements(call, out[0], compute,
                 compute == DType::uint64 ? element_loop<uint64_t, function> : element_loop<int64_t, function>);
  });
}

}  // namespace pullback::detail
