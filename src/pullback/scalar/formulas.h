// The list of every pointwise formula, from which the kernels are built.
#pragma once

#include <array>
#include <cstddef>
#include <type_traits>

#include "pullback/scalar/activation.h"
#include "pullback/scalar/arithmetic.h"
#include "pullback/scalar/comparison.h"
#include "pullback/scalar/logic.h"
#include "pullback/scalar/rounding.h"
#include "pullback/scalar/transcendental.h"

namespace pullback::scalar {

template <class... Members>
struct FormulaList {
  static constexpr size_t kSize = sizeof...(Members);

  /// Does not compile for a formula that is missing from the list.
  template <class F>
  static consteval size_t find() {
    constexpr std::array kMatches = {std::is_same_v<F, Members>...};
    size_t index = 0;
    while (!kMatches.at(index)) ++index;
    return index;
  }
};

using Formulas = FormulaList<
    // activation.h
    Relu, ReluBackward, Leak, Sigmoid, SigmoidBackward, Silu, SiluBackward, Gelu, GeluBackward, GeluTanh,
    GeluTanhBackward, Softplus, ExponentialUnit, ExponentialUnitBackward, Hardtanh, HardtanhBackward, Hardsigmoid,
    Hardswish, HardswishBackward,
    // arithmetic.h
    Neg, Abs, Sign, Square, Cube, Add, Sub, Mul, Div, Reciprocal, Sqrt, Rsqrt, Pow, AddScaled, Addcmul, Addcdiv, Lerp,
    // comparison.h
    Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual, Where, Maximum, Minimum, ClampMin, ClampMax, Clamp,
    // logic.h
    LogicalAnd, LogicalOr, LogicalXor, LogicalNot, BitwiseAnd, BitwiseOr, BitwiseXor, BitwiseNot,
    // rounding.h
    Floor, Ceil, Trunc, Round, TruncDivide, Fmod, FloorDivide, Remainder,
    // transcendental.h
    Exp, Expm1, Log, Log2, Log10, Log1p, Sin, Cos, Tan, Asin, Acos, Atan, Atan2, Sinh, Cosh, Tanh, TanhBackward, Erf>;

template <class F>
inline constexpr size_t index_of = Formulas::find<F>();

}  // namespace pullback::scalar
