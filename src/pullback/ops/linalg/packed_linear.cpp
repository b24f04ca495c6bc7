#include "pullback/ops/linalg/packed_linear.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/packed/packing.h"
#include "pullback/kernels/packed/product.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/linalg/packed_argument.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/support/autocast.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

kernels::PackedLayout layout_for(const Tensor& weight, int64_t format) {
  return {static_cast<kernels::WeightFormat>(format), weight.size(0), weight.size(1)};
}

const Op pack_weight_op =
    primitive("_pack_weight", "Tensor weight, int format")
        .shape([](const Tensor& weight, int64_t format) {
          check<ValueError>(
              weight.dim() == 2, "pack_weight: the weight must be a matrix, got shape {}", weight.shape());
          const DType dtype = weight.dtype();
          check(dtype == DType::float32 || dtype == DType::bfloat16 || dtype == DType::float16,
                "pack_weight: the weight must be float32, bfloat16 or float16, got {}", dtype);
          const auto is_packed_by = [&](Packing packing) {
            return format == weight_format({.packing = packing, .dtype = dtype});
          };
          check<ValueError>(is_packed_by(Packing::exact) || is_packed_by(Packing::int8) || is_packed_by(Packing::int4),
                            "pack_weight: {} is not a format for {}", format, dtype);
          return TensorMeta{{layout_for(weight, format).bytes()}, DType::uint8};
        })
        .kernel([](const Tensor& out, const Tensor& weight, int64_t format) {
          kernels::pack_matrix(layout_for(weight, format), strided(weight), out.data<uint8_t>());
        });

const Op packed_embedding_op =
    primitive("_packed_embedding", "Tensor ids, Tensor bytes, int format, int outputs, int inputs")
        .shape([](const Tensor& ids, const Tensor& bytes, int64_t format, int64_t outputs, int64_t inputs) {
          checked_weight("packed_embedding", bytes, format, outputs, inputs);
          check(is_index_dtype(ids.dtype()), "packed_embedding: the ids must be int32 or int64, got {}", ids.dtype());
          Shape shape = ids.shape().copy();
          shape.push_back(inputs);
          return TensorMeta{std::move(shape), DType::float32};
        })
        .kernel([](const Tensor& out, const Tensor& ids, const Tensor& bytes, int64_t format, int64_t outputs,
                   int64_t inputs) {
          const Tensor rows = packed(ids, DType::int64);
          for (const int64_t row : std::span(rows.data<int64_t>(), rows.numel())) {
            check<IndexError>(
                row >= 0 && row < outputs, "packed_embedding: id {} is out of range for {} rows", row, outputs);
          }
          kernels::unpack_rows(PackedArgument(bytes, format, outputs, inputs).matrix(), rows.data<int64_t>(),
                               rows.numel(), out.data<float>());
        })
        .checks_values(0, [](const Tensor& ids, const Tensor&, int64_t, int64_t outputs) {
          return all_elements<int64_t>(ids, [outputs](int64_t row) { return row >= 0 && row < outputs; });
        });

// The two products start with the same arguments. If `transposed`, they go from the weight's outputs to its inputs,
// which makes each product its own pullback.

TensorMeta with_last_size(const Tensor& input, const SymInt& size) {
  Shape shape = input.shape().copy();
  shape.back() = size;
  return {std::move(shape), DType::float32};
}

TensorMeta product_meta(std::string_view op, const Tensor& input, const Tensor& bytes, int64_t format, int64_t outputs,
                        int64_t inputs, bool transposed, const Tensor& bias) {
  checked_weight(op, bytes, format, outputs, inputs);
  if (transposed) std::swap(outputs, inputs);
  check_float_rows(op, input, inputs);
  if (bias.defined()) {
    check(bias.dtype() == DType::float32 && bias.shape() == Shape{outputs},
          "{}: the bias must be float32 of shape [{}], got {} of shape {}", op, outputs, bias.dtype(), bias.shape());
  }
  return with_last_size(input, outputs);
}

void multiply(const Tensor& out, const Tensor& input, const PackedArgument& weight, bool transposed, const Tensor& bias,
              const kernels::LowRankUpdate& update = {}) {
  int64_t rows = 1;
  for (int64_t axis = 0; axis + 1 < input.dim(); ++axis) rows *= input.size(axis);
  kernels::multiply_packed(
      {.weight = weight.matrix(),
       .transposed = transposed,
       .rows = rows,
       .input = packed(input).data<float>(),
       .out = out.data<float>(),
       .bias = data_or_null<float>(packed(bias)),
       .update = update});
}

/// Calls a product the other way round on the gradient, without a bias.
template <class... Rest>
Tensors reversed_product(const Op& op, const Derivation& c, const Rest&... rest) {
  return op.results(c.grad(), c.input(1), c.arg<int64_t>(2), c.arg<int64_t>(3), c.arg<int64_t>(4), !c.arg<bool>(5),
                    Tensor(), rest...);
}

const Op packed_linear_op =
    primitive("_packed_linear",
              "Tensor input, Tensor bytes, int format, int outputs, int inputs, bool transposed, Tensor? bias")
        .shape([](const Tensor& input, const Tensor& bytes, int64_t format, int64_t outputs, int64_t inputs,
                  bool transposed, const Tensor& bias) {
          return product_meta("packed_linear", input, bytes, format, outputs, inputs, transposed, bias);
        })
        .kernel([](const Tensor& out, const Tensor& input, const Tensor& bytes, int64_t format, int64_t outputs,
                   int64_t inputs, bool transposed, const Tensor& bias) {
          multiply(out, input, {bytes, format, outputs, inputs}, transposed, bias);
        })
        .pullback(0, reads(1), [](const Derivation& c) { return reversed_product(packed_linear_op, c)[0]; })
        .pullback(6, reads(), [](const Derivation& c) { return c.grad(); })
        .forward(Forward::linear);

kernels::Matrix<const float> transposed_matrix(const Tensor& matrix) {
  return {matrix.data<float>(), matrix.stride(1), matrix.stride(0)};
}

/// The sum over all rows of the outer products of a row of `left` and a row of `right`.
Tensor summed_outer_products(const Tensor& left, const Tensor& right) {
  const auto as_rows = [](const Tensor& rows) { return rows.dim() == 1 ? rows.unsqueeze(0) : rows.flatten(0, -2); };
  return matmul(as_rows(left).t(), as_rows(right));
}

Tensors lora_linear_pullback(const Derivation& c);

// The second result is `scale * input a^T`, from which the gradient of `b` follows.
const Op lora_linear_op =
    primitive("_lora_linear",
              "Tensor input, Tensor bytes, int format, int outputs, int inputs, bool transposed, Tensor? bias, "
              "Tensor a, Tensor b, float scale")
        .shape([](const Tensor& input, const Tensor& bytes, int64_t format, int64_t outputs, int64_t inputs,
                  bool transposed, const Tensor& bias, const Tensor& a, const Tensor& b) {
          const TensorMeta out = product_meta("lora_linear", input, bytes, format, outputs, inputs, transposed, bias);
          check(a.dtype() == DType::float32 && b.dtype() == DType::float32,
                "lora_linear: a and b must be float32, got {} and {}", a.dtype(), b.dtype());
          check(a.dim() == 2 && a.shape(1) == input.shape(-1) && b.shape() == Shape{out.shape.back(), a.shape(0)},
                "lora_linear: a must be [rank, {}] and b [{}, rank], got {} and {}", input.shape(-1), out.shape.back(),
                a.shape(), b.shape());
          return TensorMetas{out, with_last_size(input, a.shape(0))};
        })
        .kernel([](TensorList out, const Tensor& input, const Tensor& bytes, int64_t format, int64_t outputs,
                   int64_t inputs, bool transposed, const Tensor& bias, const Tensor& a, const Tensor& b,
                   double scale) {
          multiply(
              out[0], input, {bytes, format, outputs, inputs}, transposed, bias,
              {a.size(0), transposed_matrix(a), transposed_matrix(b), static_cast<float>(scale), out[1].data<float>()});
        })
        .decomposition([](const Tensor& input, const Tensor& bytes, int64_t format, int64_t outputs, int64_t inputs,
                          bool transposed, const Tensor& bias, const Tensor& a, const Tensor& b, double scale) {
          const Autocast off(std::nullopt);
          const Tensor projected = linear(input, a) * scale;
          return Tensors{
              packed_linear_op(input, bytes, format, outputs, inputs, transposed, bias) + linear(projected, b),
              projected};
        })
        .differentiable_results(1)
        .joint_pullback({0, 7, 8}, reads(0, 1, 7, 8, result(1)), lora_linear_pullback)
        .pullback(6, reads(), [](const Derivation& c) { return c.grad(); });

Tensors lora_linear_pullback(const Derivation& c) {
  const Tensor &input = c.input(0), &a = c.input(7), &b = c.input(8);
  const auto scale = c.arg<double>(9);
  // The kernel's second result has no history, so a backward pass that is itself recorded computes it again.
  const bool is_recorded = is_grad_enabled();
  const Tensors reversed = c.wants(0) ? reversed_product(lora_linear_op, c, b.t(), a.t(), scale) : Tensors(2);
  Tensors grads{reversed[0], Tensor(), Tensor()};
  if (c.wants(7)) {
    grads[1] = summed_outer_products(c.wants(0) && !is_recorded ? reversed[1] : matmul(c.grad(), b) * scale, input);
  }
  if (c.wants(8)) grads[2] = summed_outer_products(c.grad(), is_recorded ? linear(input, a) * scale : c.result(1));
  return grads;
}

Tensor float_bias(const Tensor& bias) {
  return bias.defined() && bias.is_floating_point() ? bias.to(compute_dtype(bias.dtype())) : bias;
}

}  // namespace

PackedWeight pack_weight(const Tensor& weight, Packing packing) {
  PackedWeight result{.packing = packing, .dtype = weight.dtype()};
  result.bytes = pack_weight_op(weight.detach(), weight_format(result));
  result.outputs = weight.size(0);
  result.inputs = weight.size(1);
  return result;
}

Tensor unpack_weight(const PackedWeight& weight) {
  check_weight("unpack_weight", weight);
  return packed_embedding(positions_for(weight.bytes, weight.outputs), weight);
}

Tensor packed_embedding(const Tensor& ids, const PackedWeight& weight) {
  check_weight("packed_embedding", weight);
  return packed_embedding_op(ids, weight.bytes, weight_format(weight), weight.outputs, weight.inputs);
}

Tensor packed_linear(const Tensor& input, const PackedWeight& weight, const Tensor& bias) {
  if (is_autocasting()) return in_float32(packed_linear, input, weight, bias);
  check_weight("packed_linear", weight);
  return packed_linear_op(
      input, weight.bytes, weight_format(weight), weight.outputs, weight.inputs, false, float_bias(bias));
}

Tensor lora_linear(const Tensor& input, const PackedWeight& weight, const Tensor& bias, const Tensor& a,
                   const Tensor& b, double scale) {
  if (is_autocasting()) return in_float32(lora_linear, input, weight, bias, a, b, scale);
  check_weight("lora_linear", weight);
  return lora_linear_op(
      input, weight.bytes, weight_format(weight), weight.outputs, weight.inputs, false, float_bias(bias), a, b, scale);
}

}  // namespace pullback
