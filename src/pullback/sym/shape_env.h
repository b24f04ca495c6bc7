// The symbols and expressions of one symbolic computation, and the assumptions made about them.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "pullback/base/scoped.h"
#include "pullback/sym/sym_int.h"

namespace pullback {

class ShapeEnv;

using detail::SymExpr, detail::SymOp;

struct detail::SymExpr {
  ShapeEnv* env;
  SymOp op;
  SymInt left;
  SymInt right;
  int64_t example;  ///< The value under the symbols' example values.
  int64_t least;    ///< A lower bound for every value of the symbols, or negative if none is known.
  std::string name;
};

/// A comparison whose outcome a computation relied on.
struct ShapeGuard {
  SymOp op;
  SymInt left;
  SymInt right;
  bool holds;
};

std::string to_string(const ShapeGuard& guard);

/// The result of an arithmetic `op`. Throws for a division by zero.
SymInt apply(SymOp op, SymInt a, SymInt b);

class ShapeEnv {
 public:
  /// Within its scope, comparisons leave no guards.
  struct Unguarded : Scoped<bool> {
    explicit Unguarded(ShapeEnv& env) : Scoped(env.guarding_, false) {}
  };

  ShapeEnv() = default;
  ShapeEnv(const ShapeEnv&) = delete;
  ShapeEnv& operator=(const ShapeEnv&) = delete;

  /// A size of at least 2. Sizes 0 and 1 broadcast and lay out differently, so they are never symbolic.
  SymInt symbol(std::string name, int64_t example);
  const std::vector<ShapeGuard>& guards() const { return guards_; }

 private:
  friend class SymInt;

  SymInt intern(SymOp op, SymInt left, SymInt right);
  bool decide(SymOp op, SymInt left, SymInt right);

  std::deque<SymExpr> expressions_;
  std::map<std::tuple<SymOp, int64_t, int64_t>, SymInt> interned_;
  std::vector<ShapeGuard> guards_;
  bool guarding_ = true;
};

}  // namespace pullback
