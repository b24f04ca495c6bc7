// The number type that runs a formula on int64.
#pragma once

#include <cstdint>

#include "pullback/base/error.h"

namespace pullback::kernels {

/// A number type for formulas. Its arithmetic wraps instead of overflowing.
struct Integer {
  static constexpr bool kIsExact = true;

  int64_t value;

  explicit Integer(int64_t number) : value(number) {}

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
    return b.value == -1 ? -a : Integer(a.value / b.value);  // The CPU traps on the lowest integer divided by -1.
  }
  friend Integer fmod(Integer a, Integer b) { return a - a / b * b; }

  friend bool isnan(Integer) { return false; }
  friend Integer abs(Integer x) { return x.value < 0 ? -x : x; }
  friend Integer copysign(Integer x, Integer sign) { return sign.value < 0 ? -abs(x) : abs(x); }
  friend Integer floor(Integer x) { return x; }
  friend Integer ceil(Integer x) { return x; }
  friend Integer trunc(Integer x) { return x; }
  friend Integer round(Integer x) { return x; }

  /// A negative power truncates to 0, unless the base is 1 or -1.
  friend Integer pow(Integer base, Integer exponent) {
    if (exponent.value < 0 && abs(base).value != 1) return Integer(0);
    Integer result(1);
    for (uint64_t rest = exponent.bits(); rest != 0; rest >>= 1, base = base * base) {
      if ((rest & 1) != 0) result = result * base;
    }
    return result;
  }

 private:
  uint64_t bits() const { return static_cast<uint64_t>(value); }
  static Integer wrap(uint64_t bits) { return Integer(static_cast<int64_t>(bits)); }
};

}  // namespace pullback::kernels
