// The kinds of rule that an op may have, and what each is given.
#pragma once

#include "pullback/core/op/arg.h"

namespace pullback {

class Op;

/// One call of an op. If `in_place` is set, the op writes to its first argument and returns that tensor.
struct Call {
  const Op& op;
  Args args;
  bool in_place = false;

  const Tensor& input(size_t position) const { return args[position].as<Tensor>(); }
  Call with(Args other) const { return {op, other, in_place}; }
};

namespace detail {

/// What a shape rule says about one result.
struct TensorMeta {
  Shape shape;
  DType dtype;
  Shape strides = {};                 ///< Empty means contiguous.
  std::optional<Device> device = {};  ///< By default, the device of the arguments, which must agree.
  bool is_number = false;
  bool omitted = false;  ///< The result is an undefined tensor.
};

using TensorMetas = SmallVector<TensorMeta, 1>;
using Geometries = SmallVector<Geometry, 1>;

/// A bit mask of the arguments and results whose elements a pullback needs. Only those are saved.
struct Reads {
  uint32_t bits = 0;

  static constexpr size_t kFirstResult = 24;
  constexpr bool argument(size_t position) const { return (bits >> position & 1U) != 0; }
  constexpr bool result(size_t index) const { return kFirstResult + index < 32 && argument(kFirstResult + index); }
};

/// What a derivative rule sees. In reverse mode, the tensors that it did not declare in `Reads` are undefined.
class Derivation {
 public:
  Derivation(Args args, TensorList results, TensorList incoming, ListRef<const Shape*> wanted_shapes)
      : args_(args), results_(results), incoming_(incoming), wanted_shapes_(wanted_shapes) {}

  const Tensor& input(size_t position) const { return arg<Tensor>(position); }
  template <class T>
  auto arg(size_t position) const -> decltype(Arg().as<T>()) {
    return args_[position].as<T>();
  }
  const Tensor& result(size_t index = 0) const { return results_[index]; }

  /// The gradient of a result or, in forward mode, the tangent of the argument that the rule is for.
  const Tensor& grad() const { return incoming_[0]; }
  TensorList grads() const { return incoming_; }

  /// Whether the gradient of an argument is wanted.
  bool wants(size_t position) const { return wanted_shapes_[position] != nullptr; }
  /// The shape of an argument whose gradient is wanted. It costs no saved tensor.
  ShapeRef shape(size_t position) const { return *wanted_shapes_[position]; }

 private:
  Args args_;
  TensorList results_;
  TensorList incoming_;
  ListRef<const Shape*> wanted_shapes_;
};

/// Gives the gradients of some arguments. A gradient may keep a broadcast shape and a promoted dtype: the engine sums
/// and casts it.
struct Pullback {
  uint32_t arguments;  ///< One bit for each position served.
  Reads reads;
  Tensor (*single)(const Derivation&);
  Tensors (*joint)(const Derivation&);  ///< One gradient, perhaps undefined, for each tensor at those positions.
};

/// How forward mode gets the tangent of an op's result.
enum class Forward : uint8_t {
  none,         ///< The decomposition is differentiated instead.
  diagonal,     ///< Each pullback is also the tangent rule of its argument, as for pointwise ops.
  linear,       ///< The op is linear in its differentiable arguments together.
  multilinear,  ///< The op is linear in each of them on its own.
  custom,       ///< `tangent` gives the result's tangent from the first argument's.
  joint,        ///< `tangents` gives those of all results. `grads()` has one tangent, or none, for each argument.
};

/// Whether a primitive takes complex operands, and how its pullbacks then work.
///
/// PyTorch's gradient of a holomorphic function is the incoming one times the conjugate of the derivative. That is the
/// derivative at the conjugated arguments. So autograd conjugates the saved tensors, and the real rule serves as it is.
enum class Complex : uint8_t {
  refused,  ///< `complex_form` or the decomposition runs instead. Without either, the call is an error.
  holomorphic,
  non_holomorphic,  ///< The pullbacks see the saved tensors unchanged, and conjugate what they must.
};

/// How `vmap` batches an op.
enum class Batching : uint8_t {
  none,       ///< The decomposition is batched instead, or else the op runs once for each sample.
  broadcast,  ///< Leading axes broadcast, so the batch is just one more.
  leading,    ///< Every tensor gains the batch axis in front; `Axis` and `Shape` parameters are adjusted to it.
  custom,
};

/// What an op does, in terms that the compiler can fuse and DTensor can shard.
struct KernelForm {
  enum Kind : uint8_t {
    opaque,
    formula,  ///< Applies the formula with index `variant` in `scalar::Formulas` to its operands.
    convert,  ///< Copies its last tensor, with broadcasting and conversion.
    fill,     ///< Fills the result with its `Scalar` argument, if there is one.
    reduce,   ///< Takes (input, axes, ...), and reduces with `variant` as the `kernels::Reduction`.
    join,     ///< Takes (tensors, axis, ...), and concatenates the tensors.
    product,  ///< A matrix product. Takes (input, matrix) or (input, matrix, bias, whether the matrix is transposed).
    reshape,  ///< A view of the same elements in the same order.
    /// A forward convolution, whose kernel can hand the blocks of its result to an epilogue.
    convolution,
  };

  Kind kind = opaque;
  uint8_t variant = 0;
  bool divides = false;                           ///< A formula that may fail on integers.
  bool compares = false;                          ///< A formula whose operands are first rounded to their common dtype.
  DType (*operand_dtype)(const Call&) = nullptr;  ///< Gives the common dtype of a formula's operands.
};

/// Tells, before a kernel runs, whether it will accept the elements of one argument, such as its indices.
struct ValueCheck {
  size_t position = 0;
  bool (*passes)(Args) = nullptr;  ///< Reads the elements of the argument at `position` only.
};

/// Says that the pullbacks depend on a saved tensor only through something smaller, such as a mask of its signs. `make`
/// computes that with ordinary ops, and from it a tensor for which the pullbacks give the same results.
struct StandIn {
  Reads replaced;
  Tensor (*make)(const Tensor& saved) = nullptr;
};

/// A call under `vmap`. Every tensor has the batch as its first axis, and so must every result.
struct BatchedCall {
  const Call& call;
  SymInt size;
};

}  // namespace detail
}  // namespace pullback
