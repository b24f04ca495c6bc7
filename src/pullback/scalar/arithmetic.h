// Sums, products, quotients and powers.
#pragma once

#include "pullback/scalar/formula.h"

namespace pullback::scalar {

struct Neg : Formula<1> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return -x;
  }
};

struct Abs : Formula<1> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return abs(x);
  }
};

/// The sign of NaN is 0.
struct Sign : Formula<1> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return select(x > V(0), V(1), select(x < V(0), V(-1), V(0)));
  }
};

struct Square : Formula<1> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return x * x;
  }
};

struct Cube : Formula<1, Domain::floats> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return x * x * x;
  }
};

struct Add : Formula<2> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    return a + b;
  }
};

struct Sub : Formula<2> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    return a - b;
  }
};

struct Mul : Formula<2> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    return a * b;
  }
};

struct Div : Formula<2, Domain::floats> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    return a / b;
  }
};

struct Reciprocal : Formula<1, Domain::floats> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return V(1) / x;
  }
};

struct Sqrt : Formula<1, Domain::floats> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return sqrt(x);
  }
};

struct Rsqrt : Formula<1, Domain::floats, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return V(1) / sqrt(x);
  }
};

struct Pow : Formula<2, Domain::all, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& base, const V& exponent) {
    return pow(base, exponent);
  }
};

struct AddScaled : Formula<3> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b, const V& alpha) {
    return a + alpha * b;
  }
};

struct Addcmul : Formula<4> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b, const V& c, const V& value) {
    return a + value * b * c;
  }
};

struct Addcdiv : Formula<4, Domain::floats> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b, const V& c, const V& value) {
    return a + value * b / c;
  }
};

/// Starts from the nearer end, so that weights of 0 and 1 give `a` and `b` exactly.
struct Lerp : Formula<3, Domain::floats> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b, const V& weight) {
    const auto near_a = abs(weight) < V(0.5);
    return select(near_a, a, b) + select(near_a, weight, weight - V(1)) * (b - a);
  }
};

}  // namespace pullback::scalar
