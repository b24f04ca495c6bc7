// Derivatives of functions, which nest with each other and with `vmap` in any order.
//
// `transforms/` has `vmap`, `grad`, `jvp` and the Jacobians. Each running transform is a `Level` at the top of the
// dispatch chain, and wraps the tensors that it transforms. The innermost level sees a call first, unwraps its own
// tensors, and sends ops on to the next. A `grad` or `jvp` level is one more instance of the autograd layer, so no
// derivative rule is written twice.
#pragma once

#include <vector>

#include "pullback/autograd/node.h"
#include "pullback/transforms/vmap.h"

namespace pullback::func {

/// What a differentiated function returns. `aux` is passed through, not differentiated.
struct Outputs {
  Outputs() = default;
  Outputs(Tensor value) : values{std::move(value)} {}
  Outputs(Tensors values, Tensors aux = {}) : values(std::move(values)), aux(std::move(aux)) {}

  Tensors values;
  Tensors aux;
};

using Differentiated = FunctionRef<Outputs(TensorList)>;

/// A function's outputs, and the pullback at the point where it was evaluated.
class Vjp {
 public:
  Vjp(Differentiated function, TensorList primals);

  /// The gradients of the primals, given those of the outputs. It can be differentiated by outer levels if grad mode is
  /// on.
  Tensors operator()(TensorList cotangents, bool retain_graph = true) const;

  Outputs outputs;

 private:
  Tensors primals_;
  std::vector<autograd::Edge> input_edges_;
  std::vector<autograd::Edge> output_edges_;
};

inline Vjp vjp(Differentiated function, TensorList primals) { return {function, primals}; }

struct Derivatives {
  Outputs outputs;
  Tensors derivatives;
};

/// The gradient of a function with one zero-dimensional output, for each primal.
Derivatives grad_and_value(Differentiated function, TensorList primals);
inline Tensors grad(Differentiated function, TensorList primals) {
  return grad_and_value(function, primals).derivatives;
}

/// The tangent of each output. That of an output which does not depend on the primals is zero or, if `strict`, an
/// error.
Derivatives jvp(Differentiated function, TensorList primals, TensorList tangents, bool strict = false);

}  // namespace pullback::func
