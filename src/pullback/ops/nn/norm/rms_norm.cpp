#include "pullback/ops/nn/norm/rms_norm.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/rms_norm.h"
#include "pullback/ops/nn/support/row_operand.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

Tensor inverse_root_mean_square(const Tensor& input, double eps) { return rsqrt(square(input).mean(-1, true) + eps); }

// Both ops work along the last axis. The decomposition recomputes the roots, so that they are differentiated too.
const Op rms_norm_backward_op =
    primitive("_rms_norm_backward",
              "Tensor grad, Tensor input, Tensor? weight, float eps, bool for_input, bool for_weight, Tensor rstd")
        .shape([](const Tensor& grad, const Tensor&, const Tensor&, double, bool for_input, bool for_weight) {
          return TensorMetas{{.shape = grad.shape().copy(), .dtype = grad.dtype(), .omitted = !for_input},
                             {.shape = {grad.shape(-1)}, .dtype = grad.dtype(), .omitted = !for_weight}};
        })
        .kernel([](TensorList out, const Tensor& grad, const Tensor& input, const Tensor& weight, double, bool, bool,
                   const Tensor& inverse_roots) {
          visit_float_or_double(grad.dtype(), [&]<class T>(T) {
            kernels::rms_norm_backward<T>(
                extents(grad), data_or_null<T>(out[0]), data_or_null<T>(out[1]), RowOperand<T>(grad),
                RowOperand<T>(input), packed(inverse_roots).data<T>(), data_or_null<T>(packed(weight)));
          });
        })
        .decomposition([](const Tensor& grad, const Tensor& input, const Tensor& weight, double eps, bool for_input,
                          bool for_weight) {
          const Tensor inverse_roots = inverse_root_mean_square(input, eps);
          const Tensor unit = input * inverse_roots;
          const Tensor g = weight.defined() ? grad * weight : grad;
          Tensors grads(2);
          if (for_input) grads[0] = (g - unit * (g * unit).mean(-1, true)) * inverse_roots;
          if (for_weight) grads[1] = sum_to_size(grad * unit, grad.shape(-1));
          return grads;
        })
        .axes([] { return "..._,..._,_,..._->..._,_"; });

const Op rms_norm_op =
    primitive("_rms_norm", "Tensor input, Tensor? weight, float eps")
        .shape([](const Tensor& input) {
          TensorMeta inverse_roots{input.shape().copy(), input.dtype()};
          inverse_roots.shape.back() = 1;
          return TensorMetas{{input.shape().copy(), input.dtype()}, inverse_roots};
        })
        .kernel([](TensorList out, const Tensor& input, const Tensor& weight, double eps) {
          visit_float_or_double(input.dtype(), [&]<class T>(T) {
            kernels::rms_norm<T>(extents(input), out[0].data<T>(), out[1].data<T>(), RowOperand<T>(input),
                                 data_or_null<T>(packed(weight)), eps);
          });
        })
        .decomposition([](const Tensor& input, const Tensor& weight, double eps) {
          const Tensor inverse_roots = inverse_root_mean_square(input, eps);
          const Tensor unit = input * inverse_roots;
          return Tensors{weight.defined() ? unit * weight : unit, inverse_roots.detach()};
        })
        .axes([] { return "..._,_->..._"; })
        .differentiable_results(1)
        .joint_pullback({0, 1}, reads(0, 1, result(1)), [](const Derivation& c) {
          return rms_norm_backward_op.results(
              c.grad(), c.input(0), c.input(1), c.arg<double>(2), c.wants(0), c.wants(1), c.result(1));
        });

const Op rms_norm_composite =
    composite<rms_norm>("rms_norm", "Tensor input, int[] normalized_shape, Tensor? weight=None, float? eps=None")
        .layer();

}  // namespace

Tensor rms_norm(const Tensor& input, ShapeRef normalized_shape, const Tensor& weight, std::optional<double> eps) {
  const int64_t count = std::ssize(normalized_shape);
  check(count > 0 && count <= input.dim() && input.shape().last(count) == normalized_shape,
        "rms_norm: an input of shape {} does not end in the normalized_shape {}", input.shape(), normalized_shape);
  if (weight.defined())
    check(weight.shape() == normalized_shape, "rms_norm: the weight must have shape {}, got {}", normalized_shape,
          weight.shape());
  const auto normalize = [&](const Tensor& x) {
    const bool is_double = real_dtype(x.dtype()) == DType::float64;
    const double least = is_double ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
    const Tensor factors = weight.defined() ? weight.flatten().to(x.dtype()) : weight;
    const Tensor result = rms_norm_op(x.flatten(-count), factors, eps.value_or(least));
    return count == 1 ? result : result.view(x.shape());
  };
  return input.is_complex() ? normalize(input) : in_full_precision("rms_norm", input, normalize);
}

}  // namespace pullback
