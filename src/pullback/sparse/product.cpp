#include "pullback/sparse/product.h"

#include "pullback/ops/index/index.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/sparse/coo.h"
#include "pullback/sparse/csr_state.h"

namespace pullback::sparse {
namespace {

bool is_dense_factor(const Tensor& tensor) { return tensor.layout() == Layout::strided; }

void check_one_sparse_matrix(const Tensor& left, const Tensor& right) {
  check<NotImplementedError>(is_dense_factor(left) || is_dense_factor(right),
                             "the product of two sparse matrices is not supported; call to_dense() on one");
  const Tensor& matrix = is_dense_factor(left) ? right : left;
  check<NotImplementedError>(
      matrix.dim() == 2 && (detail::is_csr(matrix) || entries(matrix).indices.size(0) == 2),
      "a sparse factor must have two dimensions, both sparse, but this one has the shape {}", matrix.shape());
}

void check_factors(std::string_view op, const Tensor& left, const Tensor& right) {
  check(left.dim() == 2 && right.dim() == 2 && left.shape(1) == right.shape(0), "{}: cannot multiply {} by {}", op,
        left.shape(), right.shape());
  check(left.dtype() == right.dtype(), "{}: expected one dtype, got {} and {}", op, left.dtype(), right.dtype());
}

/// `matrix`, or its transpose, times a dense matrix. `values` stands for the matrix's own.
Tensor sparse_times_dense(const Tensor& matrix, const Tensor& values, bool transposed, const Tensor& dense) {
  if (detail::is_csr(matrix)) {
    const auto product = transposed ? detail::multiply_transposed : detail::multiply;
    return product(detail::csr_state(matrix).indices.pattern, values, dense);
  }
  const Tensor& coordinates = entries(matrix).indices;
  const int64_t kept = transposed ? 1 : 0, summed = 1 - kept;
  const auto [pattern, order] =
      detail::compress(coordinates[kept], coordinates[summed], matrix.size(kept), matrix.size(summed));
  return detail::multiply(pattern, index_select(values, 0, order), dense);
}

/// Contracts `axis` of a dense tensor, without recording the sparse matrix's history.
Tensor contract_with_sparse(const Tensor& matrix, bool transposed, const Tensor& dense, int64_t axis) {
  const Tensor& values = detail::is_csr(matrix) ? detail::csr_state(matrix).values : entries(matrix).values;
  const Tensor moved = dense.transpose(axis, 0);
  Shape shape = moved.shape().copy();
  shape[0] = matrix.shape(transposed ? 1 : 0);
  const Tensor lines = moved.dim() == 1 ? moved.unsqueeze(1) : moved.flatten(1);
  return sparse_times_dense(matrix, values, transposed, lines).view(shape).transpose(axis, 0).contiguous();
}

}  // namespace

std::optional<Tensors> detail::dispatch_product(const Call& call) {
  const std::string_view op = call.op.public_name();
  if (op != "matmul" && op != "linear") return {};
  const Tensor &left = call.input(0), &right = call.input(1);
  if (is_dense_factor(left) && is_dense_factor(right)) return {};
  check_one_sparse_matrix(left, right);
  if (op == "matmul") call.op.shape_rule(call);
  const bool right_transposed = op == "linear" && call.args[3].as<bool>();
  const Tensor product =
      is_dense_factor(left) ? contract_with_sparse(right, !right_transposed, left, -1)
                            : contract_with_sparse(left, false, right_transposed ? right.t() : right, -2);
  return Tensors{op == "linear" && call.input(2).defined() ? product + call.input(2) : product};
}

Tensor mm(const Tensor& left, const Tensor& right) {
  check_factors("sparse.mm", left, right);
  const bool on_right = is_dense_factor(left);
  const Tensor& factor = on_right ? right : left;
  if (is_dense_factor(factor)) return pullback::mm(left, right);
  check_one_sparse_matrix(left, right);
  const bool must_merge = !detail::is_csr(factor) && factor.requires_grad();
  const Tensor matrix = must_merge ? coalesce(factor) : factor;
  const Tensor stored = must_merge || detail::is_csr(matrix) ? values(matrix) : entries(matrix).values;
  if (on_right) return sparse_times_dense(matrix, stored, true, left.t()).t().contiguous();
  return sparse_times_dense(matrix, stored, false, right);
}

Tensor sampled_mm(const Tensor& mask, const Tensor& left, const Tensor& right) {
  const detail::CsrIndices& indices = detail::csr_state(mask).indices;
  check_factors("sampled_addmm", left, right);
  check(is_dense_factor(left) && is_dense_factor(right), "sampled_addmm: both factors must be dense");
  check(mask.shape() == Shape{left.shape(0), right.shape(1)},
        "sampled_addmm: the product of {} and {} does not have the size {}", left.shape(), right.shape(), mask.shape());
  return detail::csr_with_values(indices, detail::multiply_sampled(indices.pattern, left, right.t()));
}

}  // namespace pullback::sparse
