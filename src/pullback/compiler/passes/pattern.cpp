#include "pullback/compiler/passes/pattern.h"

#include <span>

namespace pullback::graph {

/// Backtracks. Each method matches its part and then calls `rest`, and leaves the match as it was if that fails.
class Pattern::Matcher {
 public:
  using Rest = FunctionRef<bool()>;

  explicit Matcher(const Expressions& expressions) : expressions_(expressions) {}

  bool bind(const Pattern& pattern, int32_t operand, Rest rest) {
    if (pattern.variable_ < 0) return descend(pattern, operand, rest);
    int32_t& bound = match.operands[pattern.variable_];
    if (bound >= 0) return expressions_.are_same(bound, operand) && descend(pattern, operand, rest);
    bound = operand;
    if (descend(pattern, operand, rest)) return true;
    bound = -1;
    return false;
  }

  Match match;

 private:
  bool descend(const Pattern& pattern, int32_t operand, Rest rest) {
    if (!pattern.name_.empty()) return enter_call(pattern, expressions_.maker(operand), rest);
    if (pattern.parts_.empty()) return rest();
    return std::ranges::any_of(pattern.parts_, [&](const Pattern& each) { return bind(each, operand, rest); });
  }

  bool enter_call(const Pattern& pattern, int32_t call, Rest rest) {
    if (call < 0 || !expressions_.is_named(call, pattern.name_)) return false;
    SmallVector<int32_t, 4> operands = expressions_.operands(call);
    if (operands.size() < pattern.parts_.size()) return false;
    match.calls.push_back(call);
    if (bind_each(pattern.parts_, operands.data(), rest)) return true;
    if (pattern.name_ == "add" || pattern.name_ == "mul") {
      std::swap(operands[0], operands[1]);
      if (bind_each(pattern.parts_, operands.data(), rest)) return true;
    }
    match.calls.pop_back();
    return false;
  }

  bool bind_each(std::span<const Pattern> patterns, const int32_t* operands, Rest rest) {
    if (patterns.empty()) return rest();
    return bind(patterns[0], *operands, [&] { return bind_each(patterns.subspan(1), operands + 1, rest); });
  }

  const Expressions& expressions_;
};

Pattern Pattern::call(std::string_view name, std::vector<Pattern> operands) {
  Pattern pattern;
  pattern.name_ = name;
  pattern.parts_ = std::move(operands);
  return pattern;
}

Pattern Pattern::as(size_t variable) && {
  variable_ = static_cast<int32_t>(variable);
  return std::move(*this);
}

Pattern operator|(Pattern first, Pattern second) { return Pattern::call({}, {std::move(first), std::move(second)}); }

bool Pattern::match(const Expressions& expressions, int32_t operand, FunctionRef<bool(const Match&)> accept) const {
  Matcher matcher(expressions);
  return matcher.bind(*this, operand, [&] { return accept(matcher.match); });
}

}  // namespace pullback::graph
