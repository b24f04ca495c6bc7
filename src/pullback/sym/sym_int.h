// A size that is either a number or an expression over symbols.
//
// `sym/` holds the arithmetic of shapes. A `SymInt` is one word: a plain number, or a pointer to an expression that a
// `ShapeEnv` owns. Shape rules are written once over `SymInt`, so the same rule serves eager calls and `export`, whose
// programs accept any batch size. The folder uses only `base/`.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>

namespace pullback {

namespace detail {
struct SymExpr;
enum class SymOp : uint8_t { symbol, add, subtract, multiply, divide, equal, less };
}  // namespace detail

/// One trivially copyable word. Words below -2^62 point to an expression in a `ShapeEnv`, which must outlive them; a
/// number is stored as itself, so an array of numbers can be read as int64. Comparing an expression, or asking for its
/// value, answers from the symbols' example values and leaves a guard in the environment.
class [[gnu::may_alias]] SymInt {
  using SymExpr = detail::SymExpr;
  using SymOp = detail::SymOp;

 public:
  static constexpr int64_t kLowest = -(int64_t{1} << 62);

  constexpr SymInt() = default;
  /// Clamps to `kLowest`, which as a size, an index or a slice bound means the same as anything lower.
  constexpr SymInt(int64_t number) : word_(std::max(number, kLowest)) {}
  explicit SymInt(const SymExpr& expression) : word_(kPointerBias + reinterpret_cast<intptr_t>(&expression)) {}

  constexpr bool is_symbolic() const { return word_ < kLowest; }
  const SymExpr& expression() const { return *reinterpret_cast<const SymExpr*>(word_ - kPointerBias); }
  int64_t value() const { return is_symbolic() ? specialize() : word_; }
  /// Equal for the same number or the same expression.
  constexpr int64_t identity() const { return word_; }

  // Each throws if the result does not fit.
  friend SymInt operator+(SymInt a, SymInt b) {
    int64_t sum = 0;
    return plain(a, b) && !__builtin_add_overflow(a.word_, b.word_, &sum) ? sum : combine(SymOp::add, a, b);
  }
  friend SymInt operator-(SymInt a, SymInt b) {
    int64_t rest = 0;
    return plain(a, b) && !__builtin_sub_overflow(a.word_, b.word_, &rest) ? rest : combine(SymOp::subtract, a, b);
  }
  friend SymInt operator*(SymInt a, SymInt b) {
    int64_t product = 0;
    return plain(a, b) && !__builtin_mul_overflow(a.word_, b.word_, &product)
               ? product
               : combine(SymOp::multiply, a, b);
  }
  /// Rounds towards zero. `b` is not zero.
  friend SymInt operator/(SymInt a, SymInt b) { return plain(a, b) ? a.word_ / b.word_ : combine(SymOp::divide, a, b); }
  friend SymInt operator%(SymInt a, SymInt b) { return a - a / b * b; }
  SymInt operator-() const { return SymInt() - *this; }
  SymInt& operator+=(SymInt other) { return *this = *this + other; }
  SymInt& operator*=(SymInt other) { return *this = *this * other; }

  friend bool operator==(SymInt a, SymInt b) {
    return a.word_ == b.word_ || (!plain(a, b) && decide(SymOp::equal, a, b));
  }
  friend bool operator<(SymInt a, SymInt b) { return plain(a, b) ? a.word_ < b.word_ : decide(SymOp::less, a, b); }
  friend bool operator>(SymInt a, SymInt b) { return b < a; }
  friend bool operator<=(SymInt a, SymInt b) { return !(b < a); }
  friend bool operator>=(SymInt a, SymInt b) { return !(a < b); }

  friend std::string to_string(SymInt size) { return size.text(); }

 private:
  static constexpr int64_t kPointerBias = std::numeric_limits<int64_t>::min();

  static constexpr bool plain(SymInt a, SymInt b) { return std::min(a.word_, b.word_) >= kLowest; }
  [[gnu::cold]] static SymInt combine(SymOp op, SymInt a, SymInt b);
  [[gnu::cold]] static bool decide(SymOp op, SymInt a, SymInt b);
  [[gnu::cold]] int64_t specialize() const;
  std::string text() const;

  int64_t word_ = 0;
};

}  // namespace pullback
