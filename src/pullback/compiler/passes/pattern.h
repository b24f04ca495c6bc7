// Trees of op calls, and the one matcher that finds them. The passes match them against graphs, and capture matches
// them against the calls that it has just seen.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "pullback/base/function_ref.h"
#include "pullback/base/small_vector.h"

namespace pullback::graph {

/// What a pattern is matched against: operands, of which some are the results of calls. Both are known by numbers.
class Expressions {
 public:
  /// The call that made an operand, or a negative number.
  virtual int32_t maker(int32_t operand) const = 0;
  virtual bool is_named(int32_t call, std::string_view name) const = 0;
  virtual SmallVector<int32_t, 4> operands(int32_t call) const = 0;
  virtual bool are_same(int32_t operand, int32_t other) const = 0;

 protected:
  ~Expressions() = default;
};

struct Match {
  static constexpr size_t kMostVariables = 12;

  Match() { operands.fill(-1); }
  bool has(size_t variable) const { return operands[variable] >= 0; }
  int32_t operator[](size_t variable) const { return operands[variable]; }

  std::array<int32_t, kMostVariables> operands;
  SmallVector<int32_t, 16> calls;  ///< Those that the pattern's calls have matched, outermost first.
};

/// For example, `call("add", {kSum, call("matmul", {kLeft, kRight}).as(kProduct)})`, where the constants are variables.
class Pattern {
 public:
  /// Matches any operand. Where a variable appears twice, the two operands must be the same.
  Pattern(size_t variable) : variable_(static_cast<int32_t>(variable)) {}

  /// Matches the result of a call whose first operands match `operands`. Those of "add" and "mul" may be swapped.
  static Pattern call(std::string_view name, std::vector<Pattern> operands = {});
  /// Also binds the matched operand to a variable.
  Pattern as(size_t variable) &&;
  /// Matches either, and prefers the first.
  friend Pattern operator|(Pattern first, Pattern second);

  /// Offers `accept` each way in which the operand matches, until it returns true. Returns whether it has.
  bool match(const Expressions& expressions, int32_t operand, FunctionRef<bool(const Match&)> accept) const;

 private:
  class Matcher;

  Pattern() = default;

  int32_t variable_ = -1;
  std::string_view name_;
  std::vector<Pattern> parts_;  ///< The operands if there is a name, and otherwise the alternatives.
};

}  // namespace pullback::graph
