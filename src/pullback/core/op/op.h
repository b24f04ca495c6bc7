// An op: its name, its signature and every rule that any layer needs, in one constant object.
//
// The layers of the dispatch chain are generic: none knows an op by name, and each reads the rule that it needs from
// the `Op`. So a new op is one definition in `ops/`. `op_builder.h` has the builder with which definitions are written,
// `rules.h` the types of the rules, `arg.h` the arguments of a call, and `signature.h` the parser of the text that
// names the parameters.
#pragma once

#include <array>
#include <functional>
#include <string_view>
#include <vector>

#include "pullback/base/function_ref.h"
#include "pullback/core/op/rules.h"
#include "pullback/core/op/signature.h"

namespace pullback {

namespace detail {

/// What an op consists of; op_builder.h fills it in. There are three kinds. A primitive has a kernel or is a view.
/// A fused op has a kernel and a decomposition, which any layer without a rule for it expands. A composite has only a
/// decomposition, so no layer ever sees it.
struct OpDefinition {
  std::string_view name;  ///< With a leading underscore if users call it only through other ops.
  std::string_view signature;

  TensorMetas (*shape_rule)(const Call&) = nullptr;
  void (*kernel)(const Call&, TensorList results) = nullptr;
  /// For a kernel that mostly waits, as a collective does: starts its work, and returns a function that waits for it.
  std::function<void()> (*start)(const Call&) = nullptr;
  Geometries (*view_rule)(Args) = nullptr;
  DType (*view_dtype)(DType) = nullptr;  ///< Null means that a view has the dtype of its source.
  Tensors (*decomposition)(Args) = nullptr;
  bool (*kernel_applies)(Args) = nullptr;  ///< Null means always.

  SmallVector<Pullback, 3> pullbacks;
  StandIn stand_in;
  uint32_t preserved_arguments = 0;          ///< One bit for each argument that may be overwritten after it is saved.
  size_t differentiable_results = SIZE_MAX;  ///< Later results only serve the pullbacks.
  bool detaches = false;                     ///< Its views share memory with their source, but no history.
  Forward forward = Forward::none;
  Tensor (*tangent)(const Derivation&) = nullptr;
  Tensors (*tangents)(const Derivation&) = nullptr;

  Complex complex = Complex::refused;
  Tensors (*complex_form)(Args) = nullptr;  ///< A decomposition for complex operands.

  Batching batching = Batching::none;
  Tensors (*batching_rule)(const BatchedCall&) = nullptr;
  bool is_pointwise = false;
  bool is_random = false;

  /// An einsum-like string, such as "...mk,...kn->...mn", that tells DTensor which axes of the operands and results
  /// correspond, and so can be sharded together. `_` is an axis that cannot be sharded, `~~~` is any number of those,
  /// and `+` marks an operand that is added to a sum, such as a bias. Pointwise ops, and ops with `Axis` parameters,
  /// need no string.
  std::string (*axes)(Args) = nullptr;
  /// An alternative decomposition for operands that are sharded along an axis which the op itself needs unsharded. It
  /// computes the same results from ops that accept the sharding.
  Tensors (*sharded_form)(Args) = nullptr;
  /// Sets of arguments, as bit masks, in which the op is jointly linear, in addition to what `forward` implies. DTensor
  /// lets partial terms pass through them.
  SmallVector<uint32_t, 2> linear_sets;

  KernelForm form;
  ValueCheck value_check;
  bool first_is_prototype = false;   ///< Only the first argument's metadata is read, as in `zeros_like`.
  bool checks_values = false;        ///< The kernel may throw, so it must run even if nothing uses its results.
  bool is_bound_to_process = false;  ///< An argument is valid only in this process, so the op cannot be exported.

  // How Python offers it.
  bool has_in_place_form = false;
  bool returns_tuple = false;
  bool is_layer = false;          ///< The op belongs in `nn.functional`, and is not a method of `Tensor`.
  std::string_view result_names;  ///< The field names of a named tuple, separated by spaces.
};

}  // namespace detail

/// A registered op, as modes and subclasses see it. The members of `OpDefinition` are internal. The constructor adds
/// the op to `all()`, so an op must live as long as the program does.
class Op : public detail::OpDefinition {
 public:
  Op(OpDefinition definition);
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;

  /// Ops that share a name are overloads, in the order of their definition.
  static const std::vector<const Op*>& all();

  const std::vector<detail::Param>& params() const { return params_; }
  /// The name without its underscore.
  std::string_view public_name() const { return name.substr(name.starts_with('_') ? 1 : 0); }
  bool is_view() const { return view_rule != nullptr; }
  bool is_composite() const { return kernel == nullptr && !is_view(); }
  /// Whether the argument at `position` affects the results differentiably.
  bool differentiates(size_t position) const { return decomposition != nullptr || has_pullback(position); }
  bool has_pullback(size_t position) const { return (with_pullback_ >> position & 1U) != 0; }
  bool writes_arguments() const { return writes_arguments_; }

  template <class... Values>
  Tensors results(const Values&... values) const;
  template <class... Values>
  Tensor operator()(const Values&... values) const {
    return std::move(results(values...)[0]);
  }
  template <class... Values>
  const Tensor& in_place(const Tensor& target, const Values&... values) const;

 private:
  std::vector<detail::Param> params_;
  uint32_t with_pullback_ = 0;
  bool writes_arguments_ = false;
};

/// Sends a call down the chain: transforms, autograd, modes, subclasses, capture, evaluation.
Tensors dispatch(const Call& call);

namespace detail {

/// Whether a call writes to the tensors at `position`.
inline bool is_written(const Call& call, size_t position) {
  return (call.in_place && position == 0) ||
         (call.op.writes_arguments() && call.op.params()[position].type == ParamType::written);
}

/// Runs a call's decomposition.
Tensors expand_call(const Call& call);

/// Serves an in-place call by computing its result elsewhere and copying it to the target.
Tensors compute_then_copy(const Call& call, FunctionRef<Tensors(Args)> compute);

}  // namespace detail

template <class... Values>
Tensors Op::results(const Values&... values) const {
  const std::array<Arg, sizeof...(Values)> args{Arg(values)...};
  return dispatch({*this, args});
}

template <class... Values>
const Tensor& Op::in_place(const Tensor& target, const Values&... values) const {
  const std::array<Arg, 1 + sizeof...(Values)> args{Arg(target), Arg(values)...};
  dispatch({*this, args, true});
  return target;
}

}  // namespace pullback
