// The builder with which ops are defined. Each rule is a typed lambda whose parameters are the op's arguments, or only
// the first few of them.
#pragma once

#include <utility>

#include "pullback/core/op/op.h"

namespace pullback::detail {

template <class... Params>
struct ParamList {};

template <class Result, class... Params>
ParamList<std::remove_cvref_t<Params>...> params_of(Result (*)(Params...));

template <class First, class... Rest>
ParamList<Rest...> without_first(ParamList<First, Rest...>);

template <class First, class... Rest>
First first_of(ParamList<First, Rest...>);

/// Calls `function(leading..., args...)`, reading each argument as its parameter's type.
template <class... Params, class Function, class... Leading>
decltype(auto) call_unboxed(ParamList<Params...> /*types*/, Function function, Args args, const Leading&... leading) {
  return [&]<size_t... I>(std::index_sequence<I...>) -> decltype(auto) {
    return function(leading..., args[I].template as<Params>()...);
  }(std::index_sequence_for<Params...>{});
}

template <class Function>
decltype(auto) call_unboxed(Function function, Args args) {
  return call_unboxed(decltype(params_of(function)){}, function, args);
}

/// Lets a rule return one element, a pair or any range, in place of a `List`.
template <class List, class Value>
List as_list(Value&& value) {
  using Plain = std::remove_cvref_t<Value>;
  if constexpr (std::is_same_v<Plain, List>) {
    return std::forward<Value>(value);
  } else if constexpr (std::is_same_v<Plain, typename List::value_type>) {
    List list;
    list.push_back(std::forward<Value>(value));
    return list;
  } else if constexpr (requires { value.begin(); }) {
    return List(value.begin(), value.end());
  } else {
    const auto& [first, second] = value;
    return {first, second};
  }
}

/// Names a result in `reads`: `reads(0, result(1))`.
constexpr size_t result(size_t index = 0) { return Reads::kFirstResult + index; }

template <class... Positions>
constexpr Reads reads(Positions... positions) {
  return {(0U | ... | (1U << positions))};
}

/// An `OpDefinition` under construction. Each lambda must capture nothing.
class OpBuilder {
 public:
  OpBuilder(std::string_view name, std::string_view signature) : op_{name, signature} {}
  explicit OpBuilder(OpDefinition definition) : op_(std::move(definition)) {}
  operator Op() { return {std::move(op_)}; }

  /// Sets the shape rule, `(arguments...) -> TensorMeta(s)`. The rule checks the arguments, and never touches elements.
  template <class Rule>
  OpBuilder& shape(Rule /*rule*/) {
    op_.shape_rule = [](const Call& call) { return as_list<TensorMetas>(call_unboxed(+Rule{}, call.args)); };
    return *this;
  }

  /// Sets the kernel, `(const Tensor& out or TensorList outs, arguments...)`. A kernel sees only plain CPU tensors, and
  /// calls no op.
  template <class Kernel>
  OpBuilder& kernel(Kernel /*kernel*/) {
    op_.kernel = [](const Call& call, TensorList results) {
      using Params = decltype(params_of(+Kernel{}));
      using Rest = decltype(without_first(Params{}));
      if constexpr (std::is_same_v<decltype(first_of(Params{})), Tensor>) {
        call_unboxed(Rest{}, Kernel{}, call.args, results[0]);
      } else {
        call_unboxed(Rest{}, Kernel{}, call.args, results);
      }
    };
    return *this;
  }

  /// Makes the op a view. The rule, `(arguments...) -> Geometry(ies)`, locates the results within the first argument's
  /// storage. A view is linear, so it needs no tangent rule.
  template <class Rule>
  OpBuilder& view(Rule /*rule*/) {
    op_.view_rule = [](Args args) { return as_list<Geometries>(call_unboxed(+Rule{}, args)); };
    return forward(Forward::linear).batching(Batching::leading).takes_complex();
  }
  OpBuilder& view_dtype(DType (*rule)(DType)) { return set(op_.view_dtype, rule); }

  /// Sets the decomposition, `(arguments...) -> Tensor(s)`, which computes the op from other ops.
  template <auto function>
  OpBuilder& decomposition() {
    op_.decomposition = [](Args args) { return as_list<Tensors>(call_unboxed(function, args)); };
    op_.returns_tuple = !std::is_convertible_v<decltype(call_unboxed(function, {})), Tensor>;
    return *this;
  }
  template <class Rule>
  OpBuilder& decomposition(Rule /*rule*/) {
    return decomposition<+Rule{}>();
  }

  /// `(arguments...) -> bool`: whether the kernel serves these arguments. If not, the decomposition runs.
  template <class Test>
  OpBuilder& when(Test /*test*/) {
    op_.kernel_applies = [](Args args) { return call_unboxed(+Test{}, args); };
    return *this;
  }

  OpBuilder& pullback(size_t position, Reads reads, Tensor (*rule)(const Derivation&)) {
    op_.pullbacks.push_back({1U << position, reads, rule, nullptr});
    return *this;
  }

  /// One pullback for a list of tensors, or for arguments that share their work.
  OpBuilder& joint_pullback(ListRef<size_t> positions, Reads reads, Tensors (*rule)(const Derivation&)) {
    uint32_t arguments = 0;
    for (const size_t position : positions) arguments |= 1U << position;
    op_.pullbacks.push_back({arguments, reads, nullptr, rule});
    return *this;
  }

  OpBuilder& differentiable_results(size_t count) { return set(op_.differentiable_results, count); }
  OpBuilder& detaches() { return set(op_.detaches, true); }
  OpBuilder& forward(Forward kind) { return set(op_.forward, kind); }
  OpBuilder& tangent(Tensor (*rule)(const Derivation&)) { return set(op_.tangent, rule).forward(Forward::custom); }
  OpBuilder& tangents(Tensors (*rule)(const Derivation&)) { return set(op_.tangents, rule).forward(Forward::joint); }
  OpBuilder& batching(Batching kind) { return set(op_.batching, kind); }
  OpBuilder& batching(Tensors (*rule)(const BatchedCall&)) {
    return set(op_.batching_rule, rule).batching(Batching::custom);
  }
  OpBuilder& random() { return set(op_.is_random, true).batching(Batching::leading); }

  /// The kernel takes complex operands. `Complex` says what the two kinds mean for the pullbacks.
  OpBuilder& takes_complex() { return set(op_.complex, Complex::holomorphic); }
  OpBuilder& non_holomorphic() { return set(op_.complex, Complex::non_holomorphic); }
  /// Sets the rule, `(arguments...) -> Tensor(s)`, which computes the op for complex operands from other ops.
  template <class Rule>
  OpBuilder& complex_form(Rule /*rule*/) {
    op_.complex_form = [](Args args) { return as_list<Tensors>(call_unboxed(+Rule{}, args)); };
    return *this;
  }

  /// Sets the rule, `(arguments...) -> text`, that gives the string described at `OpDefinition::axes`.
  template <class Rule>
  OpBuilder& axes(Rule /*rule*/) {
    op_.axes = [](Args args) { return std::string(call_unboxed(+Rule{}, args)); };
    return *this;
  }
  template <class Rule>
  OpBuilder& sharded_form(Rule /*rule*/) {
    op_.sharded_form = [](Args args) { return as_list<Tensors>(call_unboxed(+Rule{}, args)); };
    return *this;
  }
  template <class... Positions>
  OpBuilder& linear_in(Positions... positions) {
    op_.linear_sets.push_back(reads(positions...).bits);
    return *this;
  }

  OpBuilder& form(KernelForm::Kind kind, uint8_t variant = 0) { return set(op_.form, {kind, variant}); }
  OpBuilder& first_is_prototype() { return set(op_.first_is_prototype, true); }
  OpBuilder& checks_values() { return set(op_.checks_values, true); }
  /// `(arguments...) -> bool` says whether the kernel will accept the elements of the argument at `position`.
  template <class Rule>
  OpBuilder& checks_values(size_t position, Rule /*rule*/) {
    op_.value_check = {position, [](Args args) -> bool { return call_unboxed(+Rule{}, args); }};
    return checks_values();
  }
  /// Lets a program overwrite the argument at `position` after it has been saved: the write copies it first. Use it
  /// where the pullback reads an argument that PyTorch's does not, so that programs written for PyTorch keep working.
  OpBuilder& preserves(size_t position) {
    return set(op_.preserved_arguments, op_.preserved_arguments | 1U << position);
  }
  OpBuilder& stand_in(Reads replaced, Tensor (*make)(const Tensor&)) { return set(op_.stand_in, {replaced, make}); }
  /// `(arguments...)` starts the kernel's work, and returns a function that waits for its end.
  template <class Rule>
  OpBuilder& start(Rule /*rule*/) {
    op_.start = [](const Call& call) -> std::function<void()> { return call_unboxed(+Rule{}, call.args); };
    return *this;
  }
  OpBuilder& bound_to_process() { return set(op_.is_bound_to_process, true); }

  /// Offers `name_` in Python. The kernel, if there is one, must work when its result is its first argument.
  OpBuilder& in_place() { return set(op_.has_in_place_form, true); }
  OpBuilder& layer() { return set(op_.is_layer, true); }
  OpBuilder& returns_tuple() { return set(op_.returns_tuple, true); }
  OpBuilder& result_names(std::string_view names) { return set(op_.result_names, names); }

 private:
  template <class T>
  OpBuilder& set(T& field, T value) {
    field = value;
    return *this;
  }

  OpDefinition op_;
};

inline OpBuilder primitive(std::string_view name, std::string_view signature) { return {name, signature}; }

/// Registers a function of other ops as an op, so that Python can find it by name.
template <auto function>
OpBuilder composite(std::string_view name, std::string_view signature) {
  return OpBuilder(name, signature).decomposition<function>();
}

template <class Function>
OpBuilder composite(std::string_view name, std::string_view signature, Function /*function*/) {
  return composite<+Function{}>(name, signature);
}

}  // namespace pullback::detail
