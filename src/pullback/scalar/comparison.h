// Comparisons, which give 0 or 1, and the formulas that choose among their operands. A bound of NaN gives NaN.
#pragma once

#include "pullback/scalar/formula.h"

namespace pullback::scalar {

struct Equal : Formula<2> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    return select(a == b, V(1), V(0));
  }
};

struct NotEqual : Formula<2> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    return select(a != b, V(1), V(0));
  }
};

struct Less : Formula<2> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    return select(a < b, V(1), V(0));
  }
};

struct LessEqual : Formula<2> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    return select(a <= b, V(1), V(0));
  }
};

struct Greater : Formula<2> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    return select(a > b, V(1), V(0));
  }
};

struct GreaterEqual : Formula<2> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    return select(a >= b, V(1), V(0));
  }
};

struct Where : Formula<3> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& condition, const V& a, const V& b) {
    return select(condition == V(0), b, a);
  }
};

struct Maximum : Formula<2> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    return select(isnan(a), a, select(a >= b, a, b));
  }
};

struct Minimum : Formula<2> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& a, const V& b) {
    return select(isnan(a), a, select(a <= b, a, b));
  }
};

struct ClampMin : Formula<2> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x, const V& low) {
    return Maximum::apply(x, low);
  }
};

struct ClampMax : Formula<2> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x, const V& high) {
    return Minimum::apply(x, high);
  }
};

/// Where the bounds cross, `high` wins.
struct Clamp : Formula<3> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x, const V& low, const V& high) {
    return Minimum::apply(Maximum::apply(x, low), high);
  }
};

}  // namespace pullback::scalar
