// What a pointwise formula is: arithmetic written once, over a number type that each user of the formula supplies.
//
// A formula's `apply` may use these on its number type `V`, and nothing else. It never branches on a value.
//   every V    V(constant), + - * /, comparisons (whose results combine with && || !=), select(condition, a, b), abs,
//              copysign, floor, ceil, trunc, round (half to even), fmod, pow, isnan
//   integers   & | ^ ~; arithmetic wraps, and / truncates
//   floats     sqrt, exp, expm1, log, log2, log10, log1p, sin, cos, tan, asin, acos, atan, atan2, sinh, cosh, tanh,
//              erf, normal_cdf, normal_pdf
//
// `apply` is always inlined and takes references: only its caller is compiled for the registers that hold a vector `V`.
//
// Each formula exists once, so that the vector kernels and the compiler's generated loops cannot disagree. The folder
// knows nothing of memory or tensors. `formulas.h` lists the formulas, and each header beside it holds one family.
#pragma once

namespace pullback::scalar {

enum class Domain { all, floats, integers };

/// The rough time for one element, in additions. It decides how small an array is still worth a second thread.
enum class Cost { cheap = 1, moderate = 4, dear = 16 };

template <int Arity, Domain Types = Domain::all, Cost Time = Cost::cheap>
struct Formula {
  static constexpr int kArity = Arity;
  static constexpr bool kFloats = Types != Domain::integers;
  static constexpr bool kIntegers = Types != Domain::floats;
  static constexpr Cost kCost = Time;
};

}  // namespace pullback::scalar
