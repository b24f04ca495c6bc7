#include "pullback/sparse/pattern.h"

#include "pullback/autograd/function/custom_function.h"
#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/kernels/compressed_rows.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/reduce/cumsum.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/slice.h"

namespace pullback::sparse::detail {
namespace {

using pullback::detail::all_elements, pullback::detail::packed, pullback::detail::primitive,
    pullback::detail::TensorMeta, pullback::detail::TensorMetas, pullback::detail::totals_by_position,
    pullback::detail::visit_float_or_double;

kernels::CompressedRows compressed_rows(const Tensor& starts, const Tensor& columns) {
  return {starts.size(0) - 1, starts.data<int64_t>(), columns.data<int64_t>()};
}

const Op compress_rows_op =
    primitive("_compress_rows", "Tensor rows, Tensor columns, int row_count, int column_count")
        .shape([](const Tensor& rows, const Tensor&, int64_t row_count) {
          const TensorMeta entries{rows.shape().copy(), DType::int64};
          return TensorMetas{{Shape{row_count + 1}, DType::int64}, entries, entries};
        })
        .kernel([](TensorList out, const Tensor& rows, const Tensor& columns, int64_t row_count, int64_t column_count) {
          const auto are_below = [](const Tensor& indices, int64_t count) {
            return all_elements<int64_t>(indices, [count](int64_t index) { return index >= 0 && index < count; });
          };
          check<IndexError>(
              are_below(rows, row_count) && are_below(columns, column_count),
              "an index of a sparse matrix is out of bounds for the size [{}, {}]", row_count, column_count);
          kernels::compress_rows(rows.size(0), packed(rows).data<int64_t>(), packed(columns).data<int64_t>(), row_count,
                                 out[0].data<int64_t>(), out[1].data<int64_t>(), out[2].data<int64_t>());
        })
        .checks_values()
        .returns_tuple();

// The next two trust their indices, so no stored program may call them.
const Op compressed_product_op =
    primitive("_compressed_product", "Tensor starts, Tensor columns, Tensor values, Tensor dense")
        .shape([](const Tensor& starts, const Tensor&, const Tensor&, const Tensor& dense) {
          return TensorMeta{{starts.shape(0) - 1, dense.shape(1)}, dense.dtype()};
        })
        .kernel([](const Tensor& out, const Tensor& starts, const Tensor& columns, const Tensor& values,
                   const Tensor& dense) {
          visit_float_or_double(out.dtype(), [&]<class T>(T) {
            kernels::multiply_compressed<T>(compressed_rows(starts, columns), packed(values).data<T>(),
                                            packed(dense).data<T>(), dense.size(1), out.data<T>());
          });
        })
        .bound_to_process();

const Op sampled_product_op =
    primitive("_sampled_product", "Tensor starts, Tensor columns, Tensor left, Tensor right")
        .shape([](const Tensor&, const Tensor& columns, const Tensor& left) {
          return TensorMeta{columns.shape().copy(), left.dtype()};
        })
        .kernel([](const Tensor& out, const Tensor& starts, const Tensor& columns, const Tensor& left,
                   const Tensor& right) {
          visit_float_or_double(out.dtype(), [&]<class T>(T) {
            kernels::multiply_sampled<T>(compressed_rows(starts, columns), packed(left).data<T>(),
                                         packed(right).data<T>(), left.size(1), out.data<T>());
          });
        })
        .bound_to_process();

using BilinearMap = std::function<Tensor(const Tensor&, const Tensor&)>;

/// Runs one of the two products as a custom function, in at least float32. Each pullback takes the gradient and the
/// other operand.
Tensor apply_product(std::string name, const Op& op, const PatternRef& pattern, const Tensor& a, const Tensor& b,
                     BilinearMap pull_a, BilinearMap pull_b) {
  using autograd::Context;
  const auto run = [&op, pattern](const Tensor& first, const Tensor& second) {
    const DType wide = compute_dtype(first.dtype());
    return op(pattern->starts, pattern->columns, first.to(wide), second.to(wide)).to(first.dtype());
  };
  const autograd::CustomFunction function(
      std::move(name),
      [run](Context& context, TensorList operands) {
        context.save(operands);
        return Tensors{run(operands[0], operands[1])};
      },
      [pull_a = std::move(pull_a), pull_b = std::move(pull_b)](Context& context, TensorList grad) {
        return Tensors{context.needs_input_grad(0) ? pull_a(grad[0], context.saved(1)) : Tensor(),
                       context.needs_input_grad(1) ? pull_b(grad[0], context.saved(0)) : Tensor()};
      });
  return function({a, b})[0];
}

/// Returns `slot`, after filling it with `compute()` if `is_empty`. Ops may wait for the interpreter's lock, so they
/// run outside the mutex. The tensors must serve later calls that record gradients, whatever this one does.
template <class T, class Compute>
T remembered(std::mutex& mutex, T& slot, const Tensor& marker, const Compute& compute) {
  if (const std::lock_guard lock(mutex); marker.defined()) return slot;
  const InferenceMode ordinary(false);
  T value = compute();
  const std::lock_guard lock(mutex);
  if (!marker.defined()) slot = std::move(value);
  return slot;
}

}  // namespace

Tensor Pattern::rows() const {
  return remembered(mutex_, rows_, rows_, [&] {
    const int64_t count = columns.size(0);
    return cumsum(totals_by_position(starts.narrow(0, 1, row_count()), {}, count + 1), 0).narrow(0, 0, count);
  });
}

Compressed Pattern::transposed() const {
  return remembered(
      mutex_, transposed_, transposed_.order, [&] { return compress(columns, rows(), column_count, row_count()); });
}

Compressed compress(const Tensor& rows, const Tensor& columns, int64_t row_count, int64_t column_count) {
  const Tensors parts = compress_rows_op.results(rows, columns, row_count, column_count);
  return {std::make_shared<Pattern>(parts[0], parts[1], column_count), parts[2]};
}

Tensor multiply(const PatternRef& pattern, const Tensor& values, const Tensor& dense) {
  if (!dense.is_floating_point()) {
    return index_add(zeros({pattern->row_count(), dense.shape(1)}, dense.options()), 0, pattern->rows(),
                     values.unsqueeze(1) * index_select(dense, 0, pattern->columns));
  }
  return apply_product(
      "SparseMm", compressed_product_op, pattern, values, dense,
      [pattern](const Tensor& grad, const Tensor& matrix) { return multiply_sampled(pattern, grad, matrix); },
      [pattern](const Tensor& grad, const Tensor& entries) { return multiply_transposed(pattern, entries, grad); });
}

Tensor multiply_transposed(const PatternRef& pattern, const Tensor& values, const Tensor& dense) {
  const auto [transposed, order] = pattern->transposed();
  return multiply(transposed, index_select(values, 0, order), dense);
}

Tensor multiply_sampled(const PatternRef& pattern, const Tensor& left, const Tensor& right) {
  if (!left.is_floating_point())
    return sum(
        index_select(left, 0, pattern->rows()) * index_select(right, 0, pattern->columns), 1, false, left.dtype());
  return apply_product(
      "SampledMm", sampled_product_op, pattern, left, right,
      [pattern](const Tensor& grad, const Tensor& matrix) { return multiply(pattern, grad, matrix); },
      [pattern](const Tensor& grad, const Tensor& matrix) { return multiply_transposed(pattern, grad, matrix); });
}

}  // namespace pullback::sparse::detail
