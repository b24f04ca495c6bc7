// Logic on truth values, where anything but zero is true, and on the bits of integers.
#pragma once

#include "pullback/scalar/formula.h"

namespace pullback::scalar {

struct LogicalAnd : Formula<2> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    return select(a == V(0) || b == V(0), V(0), V(1));
  }
};

struct LogicalOr : Formula<2> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    return select(a == V(0) && b == V(0), V(0), V(1));
  }
};

struct LogicalXor : Formula<2> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    return select((a == V(0)) != (b == V(0)), V(1), V(0));
  }
};

struct LogicalNot : Formula<1> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return select(x == V(0), V(1), V(0));
  }
};

struct BitwiseAnd : Formula<2, Domain::integers> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    return a & b;
  }
};

struct BitwiseOr : Formula<2, Domain::integers> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    return a | b;
  }
};

struct BitwiseXor : Formula<2, Domain::integers> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    return a ^ b;
  }
};

/// Not for booleans, whose complement is LogicalNot.
struct BitwiseNot : Formula<1, Domain::integers> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return ~x;
  }
};

}  // namespace pullback::scalar
