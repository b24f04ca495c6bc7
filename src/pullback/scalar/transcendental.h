// Exponentials, logarithms, and the circular and hyperbolic functions.
#pragma once

#include "pullback/scalar/formula.h"

namespace pullback::scalar {

struct Exp : Formula<1, Domain::floats, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return exp(x);
  }
};

struct Expm1 : Formula<1, Domain::floats, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return expm1(x);
  }
};

struct Log : Formula<1, Domain::floats, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return log(x);
  }
};

struct Log2 : Formula<1, Domain::floats, Cost::dear> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return log2(x);
  }
};

struct Log10 : Formula<1, Domain::floats, Cost::dear> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return log10(x);
  }
};

struct Log1p : Formula<1, Domain::floats, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return log1p(x);
  }
};

struct Sin : Formula<1, Domain::floats, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return sin(x);
  }
};

struct Cos : Formula<1, Domain::floats, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return cos(x);
  }
};

struct Tan : Formula<1, Domain::floats, Cost::dear> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return tan(x);
  }
};

struct Asin : Formula<1, Domain::floats, Cost::dear> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return asin(x);
  }
};

struct Acos : Formula<1, Domain::floats, Cost::dear> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return acos(x);
  }
};

struct Atan : Formula<1, Domain::floats, Cost::dear> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return atan(x);
  }
};

struct Atan2 : Formula<2, Domain::floats, Cost::dear> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& y, const V& x) {
    return atan2(y, x);
  }
};

struct Sinh : Formula<1, Domain::floats, Cost::dear> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return sinh(x);
  }
};

struct Cosh : Formula<1, Domain::floats, Cost::dear> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return cosh(x);
  }
};

struct Tanh : Formula<1, Domain::floats, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return tanh(x);
  }
};

struct TanhBackward : Formula<2, Domain::floats> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& grad, const V& result) {
    return grad * (V(1) - result * result);
  }
};

struct Erf : Formula<1, Domain::floats, Cost::moderate> {
  template <class V>
  [[gnu::always_inline]] static V apply(const V& x) {
    return erf(x);
  }
};

}  // namespace pullback::scalar
