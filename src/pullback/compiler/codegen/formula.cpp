// Turns the formulas of `scalar` into instructions, by running them on a number type that records what is done to it.
#include "pullback/scalar/formulas.h"

#include <algorithm>
#include <utility>

#include "pullback/base/scoped.h"
#include "pullback/compiler/codegen/loop_body.h"

namespace pullback::codegen {
namespace {

struct Tracing {
  LoopBody* loop_body;
  DType type;
  bool needs_library = false;  ///< The formula uses a function, such as `exp`, that has no instruction.
};

// The trace in progress. It is thread-local because a formula makes its constants as `T(0.5)`, which leaves no way to
// pass the loop body.
constinit thread_local Tracing* tracing = nullptr;

struct Truth {
  Register id;

  static Truth of(Opcode opcode, Truth a, Truth b) {
    return {tracing->loop_body->add({opcode, DType::boolean, {a.id, b.id, -1, -1}})};
  }
  friend Truth operator&&(Truth a, Truth b) { return of(Opcode::bit_and, a, b); }
  friend Truth operator||(Truth a, Truth b) { return of(Opcode::bit_or, a, b); }
  friend Truth operator!=(Truth a, Truth b) { return of(Opcode::bit_xor, a, b); }
};

class Term {
 public:
  explicit Term(double number) : id_(tracing->loop_body->constant(tracing->type, number)) {}
  static Term in(Register id) { return {id, nullptr}; }
  Register id() const { return id_; }

  friend Term operator-(Term x) { return of(Opcode::negate, x); }
  friend Term operator+(Term a, Term b) { return of(Opcode::add, a, b.id_); }
  friend Term operator-(Term a, Term b) { return of(Opcode::subtract, a, b.id_); }
  friend Term operator*(Term a, Term b) { return of(Opcode::multiply, a, b.id_); }
  friend Term operator/(Term a, Term b) { return of(Opcode::divide, a, b.id_); }
  friend Term operator&(Term a, Term b) { return of(Opcode::bit_and, a, b.id_); }
  friend Term operator|(Term a, Term b) { return of(Opcode::bit_or, a, b.id_); }
  friend Term operator^(Term a, Term b) { return of(Opcode::bit_xor, a, b.id_); }
  friend Term operator~(Term x) { return x ^ Term(-1); }

  friend Truth operator==(Term a, Term b) { return compare(Opcode::equal, a, b); }
  friend Truth operator!=(Term a, Term b) { return compare(Opcode::not_equal, a, b); }
  friend Truth operator<(Term a, Term b) { return compare(Opcode::less, a, b); }
  friend Truth operator<=(Term a, Term b) { return compare(Opcode::less_equal, a, b); }
  friend Truth operator>(Term a, Term b) { return b < a; }
  friend Truth operator>=(Term a, Term b) { return b <= a; }
  friend Truth isnan(Term x) { return compare(Opcode::not_equal, x, x); }
  friend Term select(Truth condition, Term a, Term b) {
    return in(tracing->loop_body->select(condition.id, a.id_, b.id_));
  }

  friend Term abs(Term x) { return is_floating(tracing->type) ? of(Opcode::abs, x) : select(x < Term(0), -x, x); }
  friend Term sqrt(Term x) { return of(Opcode::sqrt, x); }
  friend Term floor(Term x) { return rounded(Opcode::floor, x); }
  friend Term ceil(Term x) { return rounded(Opcode::ceil, x); }
  friend Term trunc(Term x) { return rounded(Opcode::trunc, x); }
  friend Term round(Term x) { return rounded(Opcode::round, x); }

 private:
  Term(Register id, std::nullptr_t) : id_(id) {}

  static Term of(Opcode opcode, Term a, Register b = -1) {
    return in(tracing->loop_body->add({opcode, tracing->type, {a.id_, b, -1, -1}}));
  }
  static Term rounded(Opcode opcode, Term x) { return is_floating(tracing->type) ? of(opcode, x) : x; }
  static Truth compare(Opcode opcode, Term a, Term b) { return {tracing->loop_body->compare(opcode, a.id_, b.id_)}; }

  Register id_;
};

template <class Formula>
Register trace_formula(const std::vector<Register>& operands) {
  return [&]<size_t... I>(std::index_sequence<I...>) {
    return Formula::apply(Term::in(operands[I])...).id();
  }(std::make_index_sequence<Formula::kArity>());
}

template <class... Formula>
constexpr auto tracers_of(scalar::FormulaList<Formula...> /*list*/) {
  return std::array{trace_formula<Formula>...};
}

// Formulas find these overloads by argument-dependent lookup. They only note that the formula needs its eager kernel.
#define PULLBACK_IN_LIBRARY(name)            \
  template <class... Terms>                  \
  Term name(Term first, Terms... /*rest*/) { \
    tracing->needs_library = true;           \
    return first;                            \
  }
// clang-format off
PULLBACK_IN_LIBRARY(exp) PULLBACK_IN_LIBRARY(expm1) PULLBACK_IN_LIBRARY(log) PULLBACK_IN_LIBRARY(log2)
PULLBACK_IN_LIBRARY(log10) PULLBACK_IN_LIBRARY(log1p) PULLBACK_IN_LIBRARY(sin) PULLBACK_IN_LIBRARY(cos)
PULLBACK_IN_LIBRARY(tan) PULLBACK_IN_LIBRARY(asin) PULLBACK_IN_LIBRARY(acos) PULLBACK_IN_LIBRARY(atan)
PULLBACK_IN_LIBRARY(atan2) PULLBACK_IN_LIBRARY(sinh) PULLBACK_IN_LIBRARY(cosh) PULLBACK_IN_LIBRARY(tanh)
PULLBACK_IN_LIBRARY(erf) PULLBACK_IN_LIBRARY(normal_cdf) PULLBACK_IN_LIBRARY(normal_pdf) PULLBACK_IN_LIBRARY(pow)
PULLBACK_IN_LIBRARY(fmod) PULLBACK_IN_LIBRARY(copysign)
// clang-format on
#undef PULLBACK_IN_LIBRARY

}  // namespace

Register LoopBody::formula(size_t index, const std::vector<Register>& operands) {
  static constexpr auto kTracers = tracers_of(scalar::Formulas());
  const size_t before = instructions.size();
  Tracing state{this, type_of(operands[0])};
  const Scoped current(tracing, &state);
  const Register result = kTracers[index](operands);
  if (!state.needs_library) return result;
  instructions.resize(before);
  Instruction call{.opcode = Opcode::call, .type = state.type, .attribute = static_cast<int64_t>(index)};
  std::ranges::copy(operands, call.operands.begin());
  return add(call);
}

}  // namespace pullback::codegen
