// Activations, each followed by its gradient if that has a formula of its own.
#pragma once

#include <numbers>

#include "pullback/scalar/formula.h"

namespace pullback::scalar {

struct Relu : Formula<1> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return select(x < V(0), V(0), x);
  }
};

struct ReluBackward : Formula<2, Domain::floats> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& grad, const V& result) {
    return select(result <= V(0), V(0), grad);
  }
};

/// Scales `value` where `x` is not positive. With `value` = `x` this is a leaky ReLU, and with a gradient as `value` it
/// is that ReLU's backward pass.
struct Leak : Formula<3, Domain::floats> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& value, const V& x, const V& slope) {
    return select(x > V(0), value, value * slope);
  }
};

struct Sigmoid : Formula<1, Domain::floats, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return V(1) / (V(1) + exp(-x));
  }
};

struct SigmoidBackward : Formula<2, Domain::floats> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& grad, const V& result) {
    return grad * (V(1) - result) * result;
  }
};

struct Silu : Formula<1, Domain::floats, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return x / (V(1) + exp(-x));
  }
};

struct SiluBackward : Formula<2, Domain::floats, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& grad, const V& x) {
    const V gate = Sigmoid::apply(x);
    return grad * gate * (V(1) + x * (V(1) - gate));
  }
};

/// Limits `x` to [low, high], and keeps a NaN.
struct Hardtanh : Formula<3, Domain::floats> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x, const V& low, const V& high) {
    return select(x <= low, low, select(x >= high, high, x));
  }
};

struct HardtanhBackward : Formula<4, Domain::floats> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& grad, const V& x, const V& low, const V& high) {
    return select(x <= low || x >= high, V(0), grad);
  }
};

struct Hardsigmoid : Formula<1, Domain::floats> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return Hardtanh::apply(x + V(3), V(0), V(6)) * V(1.0 / 6);
  }
};

struct Hardswish : Formula<1, Domain::floats> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return x * Hardsigmoid::apply(x);
  }
};

struct HardswishBackward : Formula<2, Domain::floats> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& grad, const V& x) {
    return select(x <= V(-3), V(0), select(x >= V(3), grad, grad * (x * V(1.0 / 3) + V(0.5))));
  }
};

struct Gelu : Formula<1, Domain::floats, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return x * normal_cdf(x);
  }
};

struct GeluBackward : Formula<2, Domain::floats, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& grad, const V& x) {
    return grad * (normal_cdf(x) + x * normal_pdf(x));
  }
};

/// x (1 + tanh u) / 2, computed as x sigmoid(2u): that is quicker, and does not cancel for negative x.
struct GeluTanh : Formula<1, Domain::floats, Cost::moderate> {
  /// 2u = kLinear x + kCubic x^3.
  static constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static constexpr double kCubic = 0.044715 * kLinear;

  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return x / (V(1) + exp(x * (V(-kLinear) + V(-kCubic) * (x * x))));
  }
};

struct GeluTanhBackward : Formula<2, Domain::floats, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& grad, const V& x) {
    const V square = x * x;
    const V gate = Sigmoid::apply(x * (V(GeluTanh::kLinear) + V(GeluTanh::kCubic) * square));
    const V slope = V(GeluTanh::kLinear) + V(3 * GeluTanh::kCubic) * square;
    return grad * gate * (V(1) + x * (V(1) - gate) * slope);
  }
};

struct Softplus : Formula<3, Domain::floats, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x, const V& beta, const V& threshold) {
    return select(x * beta > threshold, x, log1p(exp(x * beta)) / beta);
  }
};

struct ExponentialUnit : Formula<3, Domain::floats, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x, const V& alpha, const V& width) {
    return select(x > V(0), x, alpha * expm1(x / width));
  }
};

struct ExponentialUnitBackward : Formula<4, Domain::floats, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& grad, const V& x, const V& alpha, const V& width) {
    return select(x > V(0), grad, grad * (exp(x / width) * (alpha / width)));
  }
};

}  // namespace pullback::scalar
