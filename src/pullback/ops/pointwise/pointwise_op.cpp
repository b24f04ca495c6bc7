#include "pullback/ops/pointwise/pointwise_op.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/kernels/pointwise/complex.h"
#include "pullback/kernels/pointwise/truth_table.h"
#include "pullback/ops/creation/copy.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/support/dtypes.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

constexpr size_t kMostOperands = 4;

bool all_numbers(Args operands) {
  return !any_tensor(operands, [](size_t, const Tensor& operand) { return !operand.impl()->is_number; });
}

bool has_coefficient(const Call& call) { return call.op.params().back().keyword_only; }

/// Integers are computed in int64 or uint64, and a zero-dimensional operand has no say in which. This throws if the
/// chosen type cannot hold that operand's value, which would otherwise wrap silently.
void check_value_fits(const Call& call, const Tensor& operand, DType dtype) {
  if ((operand.dtype() == DType::uint64) == (dtype == DType::uint64) || operand.dim() > 0) return;
  const Tensor bits = detail::packed(operand, DType::int64);
  const int64_t value = *bits.data<int64_t>();
  if (value >= 0) return;
  fail("{}: value {} cannot be converted to type {} without overflow", call.op.public_name(),
       dtype == DType::uint64 ? std::to_string(value) : std::to_string(static_cast<uint64_t>(value)), dtype);
}

/// Whether the result and the operands all have this dtype, and are one run of memory each, in the same order.
bool have_layout_of(const Tensor& out, Args operands, DType dtype) {
  const Geometry& own = out.geometry();
  if (out.dtype() != dtype || !(out.is_contiguous() || is_dense(own.shape, own.strides))) return false;
  return !any_tensor(operands, [&](size_t, const Tensor& t) {
    if (t.dtype() != dtype || t.sym_numel() != out.sym_numel()) return true;
    return out.is_contiguous() ? !t.is_contiguous() : t.geometry().strides != own.strides;
  });
}

/// Whether the operands are contiguous floating tensors with axes, all of one dtype and shape. That is the commonest
/// call, and leaves nothing to promote, broadcast or check.
bool are_alike_floats(Args operands) {
  const Tensor& first = operands[0].as<Tensor>();
  if (!first.is_floating_point() || first.dim() == 0) return false;
  return std::ranges::all_of(operands, [&](const Arg& operand) {
    const Tensor& tensor = operand.as<Tensor>();
    return tensor.dtype() == first.dtype() && tensor.is_contiguous() && tensor.shape() == first.shape();
  });
}

/// The result is laid out like the first operand that has its whole shape.
Shape result_strides(Args operands, ShapeRef shape) {
  for (const Arg& operand : operands) {
    const Tensor& tensor = operand.as<Tensor>();
    if (tensor.shape() != shape) continue;
    if (tensor.is_contiguous()) break;
    if (!ShapeRef(tensor.geometry().strides).contains(0)) return dense_strides_like(shape, tensor.geometry().strides);
  }
  return {};
}

}  // namespace

DType result_type(Args operands) {
  // The widest dtype in each class of priority: tensors with axes, zero-dimensional tensors, and numbers. Bool never
  // promotes a result, so it also marks an empty class.
  std::array<DType, 3> widest{};
  for (const Arg& operand : operands) {
    for (const Tensor& tensor : operand.tensors()) {
      const bool number = tensor.impl()->is_number;
      DType& slot = widest[number ? 2 : tensor.dim() == 0 ? 1 : 0];
      slot = promote_types(slot, number ? dtype_for_number(tensor.dtype()) : tensor.dtype());
    }
  }
  DType result = widest[0];
  for (const DType lower : {widest[1], widest[2]}) {
    if (kind_of(lower) > kind_of(result)) result = is_floating(result) ? complex_dtype(result) : lower;
  }
  return result;
}

void detail::check_coefficient(DType coefficient, DType scaled, std::string_view op) {
  check(kind_of(coefficient) <= std::max(kind_of(scaled), DTypeKind::integer),
        "{}: {} tensors cannot be scaled by a {} number", op, scaled,
        is_complex(coefficient) ? "complex" : "floating point");
}

DType detail::operand_dtype(const Call& call, Promotion promotion) {
  const Args operands = call.args.first(call.args.size() - (has_coefficient(call) ? 1 : 0));
  const DType common = result_type(operands);
  if (promotion == Promotion::counting && common == DType::boolean) return DType::int64;
  const DType dtype = promotion == Promotion::floating && !is_inexact(common) ? default_dtype() : common;
  return is_inexact(dtype) && all_numbers(operands) ? promote_types(dtype, DType::float64) : dtype;
}

TensorMetas detail::pointwise_shape(const Call& call, Promotion promotion) {
  TensorMetas metas(1);
  TensorMeta& meta = metas[0];
  meta.shape = call.input(0).geometry().shape;
  if (promotion != Promotion::integral && are_alike_floats(call.args)) {
    meta.dtype = promotion == Promotion::predicate ? DType::boolean : call.input(0).dtype();
    return metas;
  }

  const std::string_view name = call.op.public_name();
  const DType dtype = operand_dtype(call, promotion);
  if (has_coefficient(call)) check_coefficient(call.input(call.args.size() - 1).dtype(), dtype, name);
  const auto is_bool = [](size_t, const Tensor& operand) { return operand.dtype() == DType::boolean; };
  check(promotion != Promotion::numeric || !any_tensor(call.args, is_bool),
        "{}: bool tensors are not supported; use the logical operators ~ and ^ instead", name);
  check<NotImplementedError>(
      promotion != Promotion::integral || !is_floating(dtype), "{}: not implemented for {}", name, dtype);
  check<NotImplementedError>(dtype != DType::boolean || !call.op.form.divides,
                             "{}: not implemented for bool; convert to an integer dtype", name);
  if (promotion == Promotion::real) check_floating(name, dtype);
  // Plain numbers are checked here, as their values are known even in compiled code. The kernel checks the other
  // operands.
  for (size_t i = 0; !is_inexact(dtype) && i < call.args.size(); ++i) {
    if (call.input(i).impl()->is_number) check_value_fits(call, call.input(i), dtype);
  }

  for (const Arg& operand : call.args.from(1)) {
    const ShapeRef shape = operand.as<Tensor>().shape();
    if (!shape.empty() && shape != meta.shape) broadcast_into(meta.shape, shape, name);
  }
  meta.dtype = promotion == Promotion::predicate ? DType::boolean : dtype;
  if (promotion == Promotion::modulus) meta.dtype = real_dtype(dtype);
  meta.strides = result_strides(call.args, meta.shape);
  meta.is_number = meta.shape.empty() && all_numbers(call.args);
  return metas;
}

void detail::run_pointwise(const Call& call, const Tensor& out, Promotion promotion,
                           const kernels::PointwiseKernel& own_kernel) {
  const size_t arity = call.args.size();
  const bool result_tells = promotion != Promotion::predicate && promotion != Promotion::modulus && !call.in_place;
  const DType dtype = result_tells ? out.dtype() : operand_dtype(call, promotion);
  const DType compute = compute_dtype(dtype);
  const bool is_complex_formula = is_complex(compute) && call.op.form.kind == KernelForm::formula;
  const kernels::PointwiseKernel& kernel =
      is_complex_formula ? kernels::complex_kernel(call.op.form.variant) : own_kernel;

  if (have_layout_of(out, call.args, compute)) {
    std::array<const void*, kMostOperands> inputs{};
    for (size_t i = 0; i < arity; ++i) inputs[i] = call.input(i).data_ptr();
    kernels::pointwise_contiguous(kernel, compute, out.numel(), out.data_ptr(), inputs.data());
    return;
  }

  if (arity <= 2 && compute == DType::int64 && !call.op.form.divides &&
      have_layout_of(out, call.args, DType::boolean)) {
    kernels::pointwise_on_bools(
        kernel, out.numel(), out.data_ptr(), call.input(0).data_ptr(), call.input(arity - 1).data_ptr());
    return;
  }

  std::array<Tensor, kMostOperands> rounded;
  std::array<Ints, kMostOperands> strides;
  std::array<kernels::Strided, kMostOperands> inputs{};
  for (size_t i = 0; i < arity; ++i) {
    if (!is_inexact(dtype)) check_value_fits(call, call.input(i), dtype);
    // Halves are compared in float32, where the half nearest to 0.1 would not equal the number 0.1. So the other
    // operands are first rounded to the half dtype.
    if (promotion == Promotion::predicate && is_half(dtype) && call.input(i).dtype() != dtype) {
      rounded[i] = packed_copy(call.input(i), dtype);
    }
    const Tensor& input = rounded[i].defined() ? rounded[i] : call.input(i);
    strides[i] = broadcast_strides(input, out.dim());
    inputs[i] = strided(input, strides[i]);
  }
  kernels::pointwise(kernel, compute, extents(out), strided(out), {inputs.data(), arity});
}

Tensor detail::pass_gradient(const Derivation& c) { return c.grad(); }
Tensor detail::zero_gradient(const Derivation& c) { return zeros_like(c.grad()); }

TensorPair detail::promote_to_floating(const Tensor& a, const Tensor& b) {
  const DType common = result_type({a, b});
  const TensorOptions options{.dtype = is_inexact(common) ? common : default_dtype()};
  return {to(a, options, MemoryFormat::preserve, a.impl()->is_number),
          to(b, options, MemoryFormat::preserve, b.impl()->is_number)};
}

}  // namespace pullback
