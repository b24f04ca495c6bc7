// The number type that runs a formula on int64 or uint64.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "pullback/base/error.h"
#include "pullback/kernels/pointwise/kernel.h"

namespace pullback::kernels {

/// A number type for formulas. Its arithmetic wraps instead of overflowing.
template <class T>
struct Integer {
  static constexpr bool kIsExact = true;

  T value;

  explicit Integer(T number) : value(number) {}

  // The compiler does not vectorise what it derives from `<=>`.
  friend bool operator==(Integer a, Integer b) { return a.value == b.value; }
  friend bool operator<(Integer a, Integer b) { return a.value < b.value; }
  friend bool operator<=(Integer a, Integer b) { return a.value <= b.value; }
  friend bool operator>(Integer a, Integer b) { return a.value > b.value; }
  friend bool operator>=(Integer a, Integer b) { return a.value >= b.value; }
  friend Integer select(bool condition, Integer a, Integer b) { return Integer(condition ? a.value : b.value); }

  friend Integer operator-(Integer x) { return wrap(0 - x.bits()); }
  friend Integer operator+(Integer a, Integer b) { return wrap(a.bits() + b.bits()); }
  friend Integer operator-(Integer a, Integer b) { return wrap(a.bits() - b.bits()); }
  friend Integer operator*(Integer a, Integer b) { return wrap(a.bits() * b.bits()); }
  friend Integer operator&(Integer a, Integer b) { return Integer(a.value & b.value); }
  friend Integer operator|(Integer a, Integer b) { return Integer(a.value | b.value); }
  friend Integer operator^(Integer a, Integer b) { return Integer(a.value ^ b.value); }
  friend Integer operator~(Integer x) { return Integer(~x.value); }

  friend Integer operator/(Integer a, Integer b) {
    check(b.value != 0, "ZeroDivisionError: integer division by zero");
    // The CPU traps on the lowest integer divided by -1.
    return b.is_negative() && b.value + 1 == 0 ? -a : Integer(a.value / b.value);
  }
  friend Integer fmod(Integer a, Integer b) { return a - a / b * b; }

  friend bool isnan(Integer) { return false; }
  friend Integer abs(Integer x) { return x.is_negative() ? -x : x; }
  friend Integer copysign(Integer x, Integer sign) { return sign.is_negative() ? -abs(x) : abs(x); }
  friend Integer floor(Integer x) { return x; }
  friend Integer ceil(Integer x) { return x; }
  friend Integer trunc(Integer x) { return x; }
  friend Integer round(Integer x) { return x; }

  /// A negative power truncates to 0, unless the base is 1 or -1.
  friend Integer pow(Integer base, Integer exponent) {
    if (exponent.is_negative() && abs(base).value != 1) return Integer(0);
    Integer result(1);
    for (uint64_t rest = exponent.bits(); rest != 0; rest >>= 1, base = base * base) {
      if ((rest & 1) != 0) result = result * base;
    }
    return result;
  }

 private:
  bool is_negative() const { return std::cmp_less(value, 0); }
  uint64_t bits() const { return static_cast<uint64_t>(value); }
  static Integer wrap(uint64_t bits) { return Integer(static_cast<T>(bits)); }
};

/// A `PointwiseLoop`. Arithmetic on uint64 is rare, so one plain loop serves every instruction set.
template <class F, size_t... Input>
void uint64_loop(int64_t count, void* out, const void* const* inputs, unsigned repeated) {
  const uint64_t* const arrays[] = {static_cast<const uint64_t*>(inputs[Input])...};
  for (int64_t i = 0; i < count; ++i)
    static_cast<uint64_t*>(out)[i] = F::apply(Integer(arrays[Input][i * input_step(repeated, Input)])...).value;
}

}  // namespace pullback::kernels
