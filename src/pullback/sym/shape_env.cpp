#include "pullback/sym/shape_env.h"

#include <optional>

#include "pullback/base/error.h"

namespace pullback {
namespace {

int64_t example_of(SymInt size) { return size.is_symbolic() ? size.expression().example : size.value(); }
int64_t least_of(SymInt size) { return size.is_symbolic() ? size.expression().least : size.value(); }
bool same(SymInt a, SymInt b) { return a.identity() == b.identity(); }
bool is_sum(SymInt size) { return size.is_symbolic() && size.expression().op == SymOp::add; }
bool is_product(SymInt size) { return size.is_symbolic() && size.expression().op == SymOp::multiply; }
ShapeEnv& env_of(SymInt a, SymInt b) { return *(a.is_symbolic() ? a : b).expression().env; }

std::string_view spelling(SymOp op) {
  switch (op) {
    case SymOp::add: return "+";
    case SymOp::subtract: return "-";
    case SymOp::multiply: return "*";
    case SymOp::divide: return "/";
    case SymOp::equal: return "==";
    default: return "<";
  }
}

/// a / b, when b is visibly a factor of a.
std::optional<SymInt> cancel(SymInt a, SymInt b) {
  if (same(a, b)) return 1;
  if (!a.is_symbolic() && !b.is_symbolic()) return a % b == 0 ? std::optional(a / b) : std::nullopt;
  if (is_product(b)) {
    const std::optional<SymInt> part = cancel(a, b.expression().left);
    return part ? cancel(*part, b.expression().right) : std::nullopt;
  }
  if (!is_product(a)) return std::nullopt;
  const SymExpr& product = a.expression();
  if (const auto rest = cancel(product.left, b)) return *rest * product.right;
  if (const auto rest = cancel(product.right, b)) return product.left * *rest;
  return std::nullopt;
}

/// Puts a product in canonical form, so that equal products are one expression: it nests to the left, with its factors
/// in order and the number last.
std::optional<SymInt> reorder_product(SymInt a, SymInt b) {
  if (is_product(b)) return a * b.expression().left * b.expression().right;
  if (!is_product(a)) return b.identity() < a.identity() ? std::optional(b * a) : std::nullopt;
  const SymExpr& product = a.expression();
  if (!product.right.is_symbolic() && !b.is_symbolic()) return product.left * (product.right * b);
  if (b.identity() < product.right.identity()) return product.left * b * product.right;
  return std::nullopt;
}

std::optional<SymInt> simplify(SymOp op, SymInt a, SymInt b) {
  switch (op) {
    case SymOp::add:
      if (b.identity() < a.identity()) return b + a;
      return same(b, 0) ? std::optional(a) : std::nullopt;
    case SymOp::subtract:
      if (same(a, b)) return 0;
      if (is_sum(a) && same(a.expression().right, b)) return a.expression().left;
      if (is_sum(a) && same(a.expression().left, b)) return a.expression().right;
      return same(b, 0) ? std::optional(a) : std::nullopt;
    case SymOp::multiply:
      if (same(b, 0) || same(b, 1)) return same(b, 0) ? b : a;
      return a.is_symbolic() ? reorder_product(a, b) : b * a;
    default: return same(b, 1) ? a : cancel(a, b);
  }
}

}  // namespace

SymInt apply(SymOp op, SymInt a, SymInt b) {
  switch (op) {
    case SymOp::add: return a + b;
    case SymOp::subtract: return a - b;
    case SymOp::multiply: return a * b;
    default: check<ValueError>(!same(b, 0), "the size {} is divided by zero", a); return a / b;
  }
}

SymInt SymInt::combine(SymOp op, SymInt a, SymInt b) {
  check(!plain(a, b), "size overflow: {} {} {} does not fit in 64 bits", a, spelling(op), b);
  const std::optional<SymInt> simpler = simplify(op, a, b);
  return simpler ? *simpler : env_of(a, b).intern(op, a, b);
}

bool SymInt::decide(SymOp op, SymInt a, SymInt b) { return !same(a, b) && env_of(a, b).decide(op, a, b); }

int64_t SymInt::specialize() const {
  decide(SymOp::equal, *this, expression().example);
  return expression().example;
}

std::string SymInt::text() const {
  if (!is_symbolic()) return std::to_string(word_);
  const SymExpr& e = expression();
  return e.op == SymOp::symbol ? e.name : fmt::format("({} {} {})", e.left, spelling(e.op), e.right);
}

std::string to_string(const ShapeGuard& guard) {
  const std::string_view negated = guard.op == SymOp::equal ? "!=" : ">=";
  return fmt::format("{} {} {}", guard.left, guard.holds ? spelling(guard.op) : negated, guard.right);
}

SymInt ShapeEnv::symbol(std::string name, int64_t example) {
  check<ValueError>(example >= 2, "the symbolic size {} needs an example of at least 2, got {}", name, example);
  return SymInt(expressions_.emplace_back(SymExpr{this, SymOp::symbol, 0, 0, example, 2, std::move(name)}));
}

SymInt ShapeEnv::intern(SymOp op, SymInt left, SymInt right) {
  const std::tuple key(op, left.identity(), right.identity());
  if (const auto found = interned_.find(key); found != interned_.end()) return found->second;
  // The bound follows from the operands' bounds where the result grows with each symbolic operand.
  const bool monotonic = op == SymOp::add || op == SymOp::multiply || !right.is_symbolic();
  const bool bounded = monotonic && least_of(left) >= 0 && least_of(right) >= 0;
  const int64_t least = bounded ? apply(op, least_of(left), least_of(right)).value() : -1;
  const int64_t example = apply(op, example_of(left), example_of(right)).value();
  const SymInt made(expressions_.emplace_back(SymExpr{this, op, left, right, example, least, {}}));
  return interned_.emplace(key, made).first->second;
}

bool ShapeEnv::decide(SymOp op, SymInt left, SymInt right) {
  const bool holds = op == SymOp::equal ? example_of(left) == example_of(right) : example_of(left) < example_of(right);
  const auto always_above = [](SymInt size, SymInt number, int64_t margin) {
    return !number.is_symbolic() && least_of(size) >= 0 && least_of(size) - margin >= number.value();
  };
  const bool certain = always_above(right, left, 1) || always_above(left, right, op == SymOp::equal ? 1 : 0);
  const auto is_this = [&](const ShapeGuard& g) { return g.op == op && same(g.left, left) && same(g.right, right); };
  if (guarding_ && !certain && std::ranges::none_of(guards_, is_this)) guards_.push_back({op, left, right, holds});
  return holds;
}

}  // namespace pullback
