#include "pullback/sparse/csr.h"

#include "pullback/core/thread_state.h"
#include "pullback/ops/creation/copy.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/index/search.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/cumsum.h"
#include "pullback/ops/reduce/sort.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/sparse/coo.h"
#include "pullback/sparse/csr_state.h"

namespace pullback::sparse {
namespace {

using detail::CsrIndices, detail::Pattern;

/// The position of each entry in the flattened matrix.
Tensor flat_positions(const Pattern& pattern) { return pattern.rows() * pattern.column_count + pattern.columns; }

bool holds_everywhere(const Tensor& condition) { return all(condition).item<bool>(); }
bool ascends(const Tensor& numbers) { return numbers.size(0) < 2 || holds_everywhere(gt(diff(numbers), 0)); }

CsrIndices checked_indices(const Tensor& row_starts, const Tensor& columns, int64_t column_count) {
  const InferenceMode ordinary(false);
  const auto own = [](const Tensor& given) { return to(given, {DType::int64}, MemoryFormat::contiguous, true); };
  const auto pattern = std::make_shared<Pattern>(own(row_starts), own(columns), column_count);
  const int64_t first = pattern->starts[0].item<int64_t>(), last = pattern->starts[-1].item<int64_t>();
  check(first == 0 && last == columns.size(0),
        "sparse_csr_tensor: crow_indices must go from 0 to the number of entries, {}, but go from {} to {}",
        columns.size(0), first, last);
  check(holds_everywhere(logical_and(ge(pattern->starts, 0), le(pattern->starts, last))) &&
            holds_everywhere(ge(diff(pattern->starts), 0)),
        "sparse_csr_tensor: crow_indices must not decrease");
  check(holds_everywhere(logical_and(ge(pattern->columns, 0), lt(pattern->columns, column_count))),
        "sparse_csr_tensor: an index in col_indices is out of bounds for {} columns", column_count);
  const Tensor positions = flat_positions(*pattern);
  const bool sorted = ascends(positions);
  check(sorted || ascends(sort(positions).values),
        "sparse_csr_tensor: a row has the same column twice; sparse_coo_tensor(...).to_sparse_csr() adds such entries");
  return {pattern, row_starts.dtype(), sorted};
}

/// The CSR form of a coalesced COO matrix. Autograd does not record this.
Tensor compressed(const Tensor& matrix) {
  const Entries& stored = entries(matrix);
  check<NotImplementedError>(
      matrix.dim() == 2 && stored.indices.size(0) == 2, "to_sparse_csr: batch and dense dimensions are not supported");
  const auto pattern = [&] {
    const InferenceMode ordinary(false);
    return detail::compress(stored.indices[0], stored.indices[1], matrix.size(0), matrix.size(1)).pattern;
  }();
  return detail::make_csr(make_ref<detail::Csr>(CsrIndices{pattern}, stored.values.clone()));
}

}  // namespace

Tensor csr_tensor(const Tensor& row_starts, const Tensor& columns, const Tensor& values, ShapeRef shape) {
  check<NotImplementedError>(shape.size() <= 2 && row_starts.dim() <= 1 && values.dim() <= 1,
                             "sparse_csr_tensor: batch and dense dimensions are not supported");
  check<NotImplementedError>(values.device() == Device::cpu, "sparse_csr_tensor: the values must be on the CPU");
  check(shape.size() == 2 && shape[0] >= 0 && shape[1] >= 0 && row_starts.shape() == Shape{shape[0] + 1} &&
            columns.dim() == 1 && columns.shape() == values.shape(),
        "sparse_csr_tensor: crow_indices of shape {}, col_indices of shape {} and values of shape {} do not make a "
        "matrix of size {}",
        row_starts.shape(), columns.shape(), values.shape(), shape);
  check(row_starts.dtype() == columns.dtype() && (columns.dtype() == DType::int32 || columns.dtype() == DType::int64),
        "sparse_csr_tensor: the indices must be both int32 or both int64, got {} and {}", row_starts.dtype(),
        columns.dtype());
  return detail::csr_with_values(checked_indices(row_starts, columns, shape[1].value()), values);
}

Tensor to_csr(const Tensor& matrix) {
  if (detail::is_csr(matrix)) return matrix;
  check(matrix.dim() >= 2, "to_sparse_csr: expected a matrix, got shape {}", matrix.shape());
  return detail::convert(
      "ToSparseCsr", matrix, [&] { return compressed(coalesce(to_sparse(matrix))); },
      [was_dense = matrix.layout() == Layout::strided](const Tensor& grad) {
        return was_dense ? to_dense(grad) : to_sparse(grad);
      });
}

Tensor row_starts(const Tensor& matrix) {
  const CsrIndices& indices = detail::csr_state(matrix).indices;
  return to(indices.pattern->starts, {indices.dtype}, MemoryFormat::contiguous, true);
}

Tensor columns(const Tensor& matrix) {
  const CsrIndices& indices = detail::csr_state(matrix).indices;
  return to(indices.pattern->columns, {indices.dtype}, MemoryFormat::contiguous, true);
}

Tensor detail::csr_with_values(const CsrIndices& indices, const Tensor& values) {
  return convert(
      "SparseCompressedTensor", values, [&] { return make_csr(make_ref<Csr>(indices, values.detach())); },
      [indices](const Tensor& grad) { return read_at(grad, indices); });
}

Tensor detail::csr_values(const Tensor& matrix) {
  const Csr& state = csr_state(matrix);
  return convert(
      "Values", matrix, [&] { return state.values.detach(); },
      [indices = state.indices](const Tensor& grad) { return csr_with_values(indices, grad); });
}

Tensor detail::read_at(const Tensor& matrix, const CsrIndices& indices) {
  const Pattern& pattern = *indices.pattern;
  if (matrix.layout() == Layout::strided) return index(matrix, {pattern.rows(), pattern.columns});
  if (is_csr(matrix) && csr_state(matrix).indices.pattern == indices.pattern) return csr_values(matrix);
  const Tensor merged = coalesce(to_sparse(matrix));
  const Tensor& coordinates = entries(merged).indices;
  if (coordinates.size(0) != 2) return read_at(to_dense(merged), indices);
  // One more entry, a zero beyond the matrix, answers for the positions that have none.
  const Tensor stored = cat({coordinates[0] * pattern.column_count + coordinates[1],
                             full({1}, pattern.row_count() * pattern.column_count, {DType::int64})});
  const Tensor wanted = flat_positions(pattern), found = searchsorted(stored, wanted);
  return index(cat({values(merged), zeros({1}, matrix.options())}),
               where(eq(index(stored, found), wanted), found, coordinates.size(1)));
}

Tensor detail::csr_to_coo(const Tensor& matrix) {
  const Csr& state = csr_state(matrix);
  return convert(
      "ToSparse", matrix,
      [&] {
        const Pattern& pattern = *state.indices.pattern;
        return from_entries(
            {stack({pattern.rows(), pattern.columns}), state.values.clone(), state.indices.sorted}, matrix.shape());
      },
      [indices = state.indices](const Tensor& grad) { return csr_with_values(indices, read_at(grad, indices)); });
}

}  // namespace pullback::sparse
