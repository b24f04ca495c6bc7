// Rounding to integers, and the divisions that round.
#pragma once

#include "pullback/scalar/formula.h"

namespace pullback::scalar {

struct Floor : Formula<1> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return floor(x);
  }
};

struct Ceil : Formula<1> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return ceil(x);
  }
};

struct Trunc : Formula<1> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return trunc(x);
  }
};

/// Halves go to the even neighbour.
struct Round : Formula<1> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return round(x);
  }
};

struct TruncDivide : Formula<2, Domain::all, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    return trunc(a / b);
  }
};

/// The remainder of `TruncDivide`, which has the sign of `a`.
struct Fmod : Formula<2, Domain::all, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    return fmod(a, b);
  }
};

/// Whether a truncating division by `divisor` that left `rest` rounded its quotient up.
template <class V>
[[gnu::always_inline]] inline auto rounded_up(const V& rest, const V& divisor) {
  return rest != V(0) && (rest < V(0)) != (divisor < V(0));
}

/// Python's `//`. It starts from the exact remainder, since `a / b` can round up to an integer: 1 // 0.1 is 9.
struct FloorDivide : Formula<2, Domain::all, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    if constexpr (requires { V::kIsExact; }) {
      const V truncated = a / b;
      return truncated - select(rounded_up(a - truncated * b, b), V(1), V(0));
    }
    const V rest = fmod(a, b);
    const V quotient = (a - rest) / b - select(rounded_up(rest, b), V(1), V(0));
    // The quotient is an integer except for rounding error, so take the nearest one.
    const V below = floor(quotient);
    const V whole = select(V(2) * (quotient - below) > V(1), below + V(1), below);
    const V ratio = a / b;
    return select(b == V(0), ratio, select(whole == V(0), copysign(whole, ratio), whole));
  }
};

/// Python's `%`: it has the sign of `b`.
struct Remainder : Formula<2, Domain::all, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    const V rest = fmod(a, b);
    return select(rounded_up(rest, b), rest + b, rest);
  }
};

}  // namespace pullback::scalar
