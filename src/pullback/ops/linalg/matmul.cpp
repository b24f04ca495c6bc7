#include "pullback/ops/linalg/matmul.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/gemm/gemm.h"
#include "pullback/ops/linalg/complex_product.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/complex.h"
#include "pullback/ops/pointwise/pointwise_op.h"
#include "pullback/ops/pointwise/surrogate_gradient.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/support/autocast.h"
#include "pullback/ops/support/dtypes.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

ShapeRef leading_axes(const Tensor& tensor, int64_t without) { return tensor.shape().first(tensor.dim() - without); }

/// The shape of a tensor as one matrix whose rows run over all its leading axes.
Shape rows_shape(const Tensor& tensor) { return {element_count(leading_axes(tensor, 1)), tensor.shape(-1)}; }

Tensor as_rows(const Tensor& tensor) { return tensor.dim() == 2 ? tensor : tensor.reshape(rows_shape(tensor)); }

template <class T>
kernels::Matrix<const T> last_two_axes(const Tensor& tensor, bool transposed = false) {
  return {tensor.data<T>(), tensor.stride(transposed ? -1 : -2), tensor.stride(transposed ? -2 : -1)};
}

/// out = rows(input) weight + bias, as one product however many leading axes the input has.
template <class T>
void multiply_rows(const Tensor& out, const Tensor& input, kernels::Matrix<const T> weight, const T* bias) {
  const Shape shape = rows_shape(input);
  const std::optional<Shape> strides = reshaped_strides(input.shape(), input.geometry().strides, shape);
  const Tensor rows = strides ? Tensor() : packed(input);
  const kernels::Matrix<const T> left =
      strides ? kernels::Matrix<const T>{input.data<T>(), (*strides)[0].value(), (*strides)[1].value()}
              : kernels::Matrix<const T>{rows.data<T>(), shape[1].value(), 1};
  kernels::gemm<T>({shape[0].value(), out.size(-1), shape[1].value(), left, weight, out.data<T>(), out.size(-1), bias});
}

template <class T>
void multiply_batches(const Tensor& out, const Tensor& a, const Tensor& b) {
  const size_t rank = out.dim() - 2;
  const Ints a_strides = broadcast_strides(a, rank, a.dim() - 2);
  const Ints b_strides = broadcast_strides(b, rank, b.dim() - 2);
  kernels::batched_gemm<T>(
      {out.size(-2), out.size(-1), a.size(-1), last_two_axes<T>(a), last_two_axes<T>(b), out.data<T>(), out.size(-1)},
      extents(out.sizes().first(rank)), {a_strides.data(), b_strides.data(), out.strides().data()});
}

/// The kernel widens halves as it packs them. For many tiny products it is quicker to widen all their operands at once.
bool multiplies_as_halves(const Tensor& out, const Tensor& a, bool one_matrix) {
  constexpr int64_t kLeastBatchedWork = 1 << 15;
  return is_half(out.dtype()) && (one_matrix || out.size(-2) * out.size(-1) >= kLeastBatchedWork / (a.size(-1) + 1));
}

/// out = a b + bias, in any real dtype. Only a `b` that is one matrix can be `transposed`, or have a bias.
void multiply(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias, bool transposed) {
  const bool one_matrix = element_count(leading_axes(b, 2)) == 1;
  const auto multiply_as = [&]<class T>(T) {
    if (one_matrix) {
      multiply_rows<T>(out, a, last_two_axes<T>(b, transposed), data_or_null<T>(packed(bias)));
    } else {
      multiply_batches<T>(out, a, b);
    }
  };
  if (multiplies_as_halves(out, a, one_matrix))
    return out.dtype() == DType::bfloat16 ? multiply_as(BFloat16{}) : multiply_as(Float16{});
  // Sums and products of uint64 wrap to the same bits in int64.
  if (const DType compute = is_floating(out.dtype()) ? compute_dtype(out.dtype()) : DType::int64;
      compute != out.dtype()) {
    const Tensor wide = allocate_tensor(out.shape().copy(), {}, compute, Device::cpu);
    multiply(wide, packed_copy(a, compute), packed_copy(b, compute), packed(bias, compute), transposed);
    copy_elements(out, wide);
  } else if (compute == DType::int64) {
    multiply_as(int64_t{});
  } else {
    visit_float_or_double(compute, multiply_as);
  }
}

void multiply_matrices(const Tensor& out, const Tensor& a, const Tensor& b) {
  if (out.is_complex()) return multiply_complex(out, a, b, multiply_matrices);
  multiply(out, a, b, {}, false);
}

void check_same_dtype(std::string_view op, const Tensor& a, const Tensor& b) {
  check(a.dtype() == b.dtype(), "{}: all operands must have the same dtype, got {} and {}", op, a.dtype(), b.dtype());
}

// Both operands have at least two axes.
const Op matmul_op =
    primitive("_matmul", "Tensor input, Tensor other")
        .takes_complex()
        .shape([](const Tensor& a, const Tensor& b) {
          check_same_dtype("matmul", a, b);
          check<NotImplementedError>(a.dtype() != DType::boolean, "matmul: not implemented for bool");
          check(a.shape(-1) == b.shape(-2), "matmul: shapes {} and {} cannot be multiplied: {} and {} differ",
                a.shape(), b.shape(), a.shape(-1), b.shape(-2));
          Shape shape = leading_axes(a, 2).copy();
          broadcast_into(shape, leading_axes(b, 2), "matmul");
          shape.push_back(a.shape(-2));
          shape.push_back(b.shape(-1));
          return TensorMeta{std::move(shape), a.dtype()};
        })
        .kernel([](const Tensor& out, const Tensor& a, const Tensor& b) { multiply_matrices(out, a, b); })
        .form(KernelForm::product)
        .pullback(0, reads(1), [](auto& c) { return matmul_op(c.grad(), matrix_transpose(c.input(1))); })
        .pullback(1, reads(0),
                  [](auto& c) {
                    // If the whole batch shares one matrix, a single product over all the rows also sums its gradient
                    // over the batch.
                    if (c.shape(1).size() == 2) return matmul_op(as_rows(c.input(0)).t(), as_rows(c.grad()));
                    return matmul_op(matrix_transpose(c.input(0)), c.grad());
                  })
        .axes([] { return "...mk,...kn->...mn"; })
        .forward(Forward::multilinear)
        .batching(Batching::broadcast);

// The weight is [out, in] if `transposed`, and otherwise [in, out]. Its gradient is made in its own layout.
const Op linear_op =
    primitive("_linear", "Tensor input, Tensor weight, Tensor? bias, bool transposed")
        .when([](const Tensor& input, const Tensor& weight, const Tensor& bias, bool transposed) {
          return input.is_floating_point() && weight.dim() == 2 &&
                 (!bias.defined() || bias.shape() == weight.shape(transposed ? 0 : 1));
        })
        .shape([](const Tensor& input, const Tensor& weight, const Tensor&, bool transposed) {
          Shape shape = input.shape().copy();
          shape.back() = weight.shape(transposed ? 0 : 1);
          return TensorMeta{std::move(shape), input.dtype()};
        })
        .kernel([](const Tensor& out, const Tensor& input, const Tensor& weight, const Tensor& bias, bool transposed) {
          multiply(out, input, weight, bias, transposed);
        })
        .form(KernelForm::product)
        .axes([](const Tensor&, const Tensor&, const Tensor&, bool transposed) {
          return transposed ? "...k,nk,+n->...n" : "...k,kn,+n->...n";
        })
        .linear_in(0, 2)
        .linear_in(1, 2)
        .decomposition([](const Tensor& input, const Tensor& weight, const Tensor& bias, bool transposed) {
          const Tensor product = matmul(input, transposed ? weight.t() : weight);
          return bias.defined() ? product + bias : product;
        })
        .pullback(
            0, reads(1), [](const Derivation& c) { return linear_op(c.grad(), c.input(1), Tensor(), !c.arg<bool>(3)); })
        .pullback(1, reads(0),
                  [](const Derivation& c) {
                    const Tensor input = as_rows(c.input(0)), grad = as_rows(c.grad());
                    return c.arg<bool>(3) ? matmul_op(grad.t(), input) : matmul_op(input.t(), grad);
                  })
        .pullback(2, reads(), [](auto& c) { return c.grad(); });

Tensor checked_linear(const Tensor& input, const Tensor& weight, const Tensor& bias, bool transposed) {
  if (is_autocasting()) return in_half(checked_linear, input, weight, bias, transposed);
  check(input.dim() >= 1 && (weight.dim() == 1 || weight.dim() == 2) &&
            input.shape(-1) == weight.shape(transposed ? -1 : 0),
        "linear: shapes {} and {}{} cannot be multiplied", input.shape(), weight.shape(),
        transposed ? " transposed" : "");
  check_same_dtype("linear", input, weight);
  if (bias.defined()) check_same_dtype("linear", input, bias);
  return linear_op(input, weight, bias, transposed);
}

void check_ranks(std::string_view op, const Tensor& a, int64_t a_rank, const Tensor& b, int64_t b_rank) {
  check(a.dim() == a_rank && b.dim() == b_rank, "{}: expected {}-D and {}-D tensors, got shapes {} and {}", op, a_rank,
        b_rank, a.shape(), b.shape());
}

/// Autocast leaves a product with a vector in the dtype that its operands share.
Tensor vector_product(const Tensor& a, const Tensor& b) {
  const Autocast unless_alike(a.dtype() == b.dtype() ? std::nullopt : thread_state.autocast);
  return matmul(a, b);
}

bool has_value(Scalar factor, double value) { return factor.to<std::complex<double>>() == value; }

Tensor scaled_term(const Tensor& term, Scalar factor) {
  return has_value(factor, 1) ? term : (term * factor).to(term.dtype());
}

/// beta * input + alpha * product. With beta = 0 the input is ignored, even if it holds NaN. For integers, PyTorch
/// truncates the factors.
Tensor add_product(std::string_view op, const Tensor& input, const Tensor& product, Scalar beta, Scalar alpha) {
  check(broadcasts_to(input.shape(), product.shape()),
        "{}: an input of shape {} does not broadcast to the product's {}", op, input.shape(), product.shape());
  if (!product.is_inexact()) {
    for (Scalar* factor : {&beta, &alpha}) {
      check_fits(*factor, DType::int64);
      *factor = factor->to<int64_t>();
    }
  }
  check_coefficient(promote_types(beta.dtype(), alpha.dtype()), product.dtype(), op);
  if (has_value(beta, 0)) return with_zero_gradient(scaled_term(product, alpha), input);
  return add(scaled_term(input, beta), product, alpha);
}

#define PULLBACK_SCALES ", *, Scalar beta=1, Scalar alpha=1"

const Op product_composites[] = {
    composite<matmul>("matmul", "Tensor input, Tensor other"),
    composite<mm>("mm", "Tensor input, Tensor mat2"),
    composite<bmm>("bmm", "Tensor input, Tensor mat2"),
    composite<mv>("mv", "Tensor input, Tensor vec"),
    composite<dot>("dot", "Tensor input, Tensor tensor"),
    composite<outer>("outer", "Tensor input, Tensor vec2"),
    composite<linear>("linear", "Tensor input, Tensor weight, Tensor? bias=None").layer(),
    composite<addmm>("addmm", "Tensor input, Tensor mat1, Tensor mat2" PULLBACK_SCALES).in_place(),
    composite<baddbmm>("baddbmm", "Tensor input, Tensor batch1, Tensor batch2" PULLBACK_SCALES).in_place(),
    composite<addbmm>("addbmm", "Tensor input, Tensor batch1, Tensor batch2" PULLBACK_SCALES).in_place(),
    composite<addmv>("addmv", "Tensor input, Tensor mat, Tensor vec" PULLBACK_SCALES).in_place(),
    composite<addr>("addr", "Tensor input, Tensor vec1, Tensor vec2" PULLBACK_SCALES).in_place(),
    composite<vdot>("vdot", "Tensor input, Tensor other"),
    composite<linalg::multi_dot>("_linalg_multi_dot", "Tensor[] tensors"),
};

}  // namespace

Tensor matmul(const Tensor& input, const Tensor& other) {
  if (is_autocasting()) return in_half(matmul, input, other);
  check(input.dim() > 0 && other.dim() > 0, "matmul: both operands must be at least 1-D, got shapes {} and {}",
        input.shape(), other.shape());
  if (other.dim() == 1) return matmul(input, other.unsqueeze(1)).squeeze(-1);
  return input.dim() == 1 ? matmul_op(input.unsqueeze(0), other).squeeze(-2) : matmul_op(input, other);
}

Tensor mm(const Tensor& input, const Tensor& other) {
  if (is_autocasting()) return in_half(mm, input, other);
  check_ranks("mm", input, 2, other, 2);
  return matmul_op(input, other);
}

Tensor bmm(const Tensor& input, const Tensor& other) {
  if (is_autocasting()) return in_half(bmm, input, other);
  check_ranks("bmm", input, 3, other, 3);
  check(input.shape(0) == other.shape(0), "bmm: the batch sizes of {} and {} differ", input.shape(), other.shape());
  return matmul_op(input, other);
}

Tensor dot(const Tensor& input, const Tensor& other) {
  check_ranks("dot", input, 1, other, 1);
  return vector_product(input, other);
}

Tensor outer(const Tensor& input, const Tensor& other) {
  check_ranks("outer", input, 1, other, 1);
  return input.unsqueeze(1) * other;
}

Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return checked_linear(input, weight, bias, true);
}
Tensor affine(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return checked_linear(input, weight, bias, false);
}

Tensor addmm(const Tensor& input, const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha) {
  if (is_autocasting()) return in_half(addmm, input, a, b, beta, alpha);
  check_ranks("addmm", a, 2, b, 2);
  check(broadcasts_to(input.shape(), {a.shape(0), b.shape(1)}),
        "addmm: an input of shape {} does not broadcast to the product of {} and {}", input.shape(), a.shape(),
        b.shape());
  check_coefficient(promote_types(beta.dtype(), alpha.dtype()), a.dtype(), "addmm");
  if (has_value(beta, 1) && has_value(alpha, 1)) return affine(a, b, input);
  check_same_dtype("addmm", input, a);
  return add_product("addmm", input, mm(a, b), beta, alpha);
}

Tensor mv(const Tensor& matrix, const Tensor& vector) {
  check_ranks("mv", matrix, 2, vector, 1);
  return vector_product(matrix, vector);
}

Tensor vdot(const Tensor& a, const Tensor& b) { return dot(conj(a), b); }

Tensor addmv(const Tensor& input, const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha) {
  check_same_dtype("addmv", input, a);
  return add_product("addmv", input, mv(a, b), beta, alpha);
}

Tensor addr(const Tensor& input, const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha) {
  const DType dtype = result_type({input, a, b});
  check_coefficient(promote_types(beta.dtype(), alpha.dtype()), dtype, "addr");
  return add_product("addr", input.to(dtype), outer(a.to(dtype), b), beta, alpha);
}

Tensor baddbmm(const Tensor& input, const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha) {
  if (is_autocasting()) return in_half(baddbmm, input, a, b, beta, alpha);
  check_same_dtype("baddbmm", input, a);
  return add_product("baddbmm", input, bmm(a, b), beta, alpha);
}

Tensor addbmm(const Tensor& input, const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha) {
  if (is_autocasting()) return in_half(addbmm, input, a, b, beta, alpha);
  check_same_dtype("addbmm", input, a);
  return add_product("addbmm", input, sum(bmm(a, b), 0, false, a.dtype()), beta, alpha);
}

Tensor linalg::multi_dot(TensorList tensors) {
  check(tensors.size() >= 2, "multi_dot: expected at least 2 tensors, got {}", tensors.size());
  Tensors chain(tensors.begin(), tensors.end());
  for (const Tensor& each : chain) {
    const bool at_end = &each == chain.begin() || &each == &chain.back();
    check(each.dim() == 2 || (each.dim() == 1 && at_end), "multi_dot: expected a matrix, got shape {}", each.shape());
  }
  const auto cost = [&](size_t i) {
    return chain[i].sym_numel() * (chain[i + 1].dim() == 2 ? chain[i + 1].shape(1) : 1);
  };
  while (chain.size() > 1) {
    size_t best = 0;
    for (size_t i = 1; i + 1 < chain.size(); ++i) best = cost(i) < cost(best) ? i : best;
    chain[best] = matmul(chain[best], chain[best + 1]);
    chain.erase(chain.begin() + best + 1);
  }
  return chain[0];
}

}  // namespace pullback
