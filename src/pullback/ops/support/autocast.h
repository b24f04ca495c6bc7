// Automatic mixed precision: products run in a half dtype, and losses in float32.
#pragma once

#include "pullback/core/tensor.h"
#include "pullback/core/thread_state.h"

namespace pullback {

/// Turns autocast on with a half dtype, or off, for one scope. It never applies within a backward pass.
struct Autocast : Scoped<std::optional<DType>> {
  explicit Autocast(std::optional<DType> dtype = DType::bfloat16) : Scoped(detail::thread_state.autocast, dtype) {}
};

namespace detail {

inline bool is_autocasting() { return thread_state.autocast.has_value(); }

/// Calls `function` with autocast off, and with each floating CPU tensor but those of float64 converted to `dtype`.
template <class Function, class... Values>
Tensor call_converted(DType dtype, const Function& function, const Values&... values) {
  const Autocast off(std::nullopt);
  const auto converted = [dtype]<class T>(const T& value) {
    if constexpr (std::is_same_v<T, Tensor>) {
      const bool eligible = value.defined() && value.is_floating_point() && value.dtype() != DType::float64 &&
                            value.device() == Device::cpu;
      return eligible ? value.to(dtype) : value;
    } else {
      return value;
    }
  };
  return function(converted(values)...);
}

// An op that autocast affects starts with `if (is_autocasting()) return in_half(itself, arguments...)`, or the like.

template <class Function, class... Values>
Tensor in_half(const Function& function, const Values&... values) {
  return call_converted(*thread_state.autocast, function, values...);
}

template <class Function, class... Values>
Tensor in_float32(const Function& function, const Values&... values) {
  return call_converted(DType::float32, function, values...);
}

}  // namespace detail
}  // namespace pullback
