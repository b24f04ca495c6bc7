#include "pullback/distributed/parallel/tensor_parallel.h"

#include "pullback/ops/creation/arange.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/linalg/matmul.h"
#include "pullback/ops/nn/embedding/embedding.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/shape/pad.h"

namespace pullback::distributed {

Tensor enter_region(const Tensor& input, const Mesh& mesh, Placement given, Placement wanted,
                    std::optional<int64_t> width) {
  if (is_dtensor(input)) return redistribute(input, wanted);
  if (!width || !(given.shards(-1) || given.shards(input.dim() - 1)) || input.dim() == 0)
    return redistribute(from_uneven_local(input, mesh, given), wanted);
  Shape whole = input.shape().copy();
  whole.back() = *width;
  return redistribute(from_local(input, mesh, given, whole), wanted);
}

Tensor replicate_in_region(const Tensor& value, const Mesh& mesh) {
  return to_local(from_local(value, mesh, Replicate()), Partial());
}

Tensor sum_over_region(const Tensor& term, const Mesh& mesh) { return full_tensor(from_local(term, mesh, Partial())); }

Tensor column_parallel_linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return local_value(
      redistribute(linear(enter_region(input, mesh_of(weight), Replicate(), Replicate()), weight, bias), Shard(-1)));
}

Tensor row_parallel_linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return full_tensor(linear(
      is_dtensor(input) ? input : enter_region(input, mesh_of(weight), Shard(-1), Shard(-1), weight.size(-1)), weight,
      bias));
}

Tensor row_parallel_embedding(const Tensor& ids, const Tensor& table, std::optional<int64_t> padding_index) {
  const Mesh& mesh = mesh_of(table);
  check<ValueError>(table.dim() == 2 && placements_of(table) == Placements{Shard(0)},
                    "row_parallel_embedding: the table must be a matrix that is Shard(0)");
  const auto [first, rows] = detail::local_range(mesh, Shard(0), 0, table.size(0));
  // Looking the ids up among all the rows refuses those that no rank has.
  const Tensor known = index_select(arange(table.shape(0)), 0, ids.flatten()).view(ids.shape());
  const Tensor is_mine = logical_and(ge(known, first), lt(known, first + rows));
  std::optional<int64_t> own_padding;
  if (padding_index) {
    const int64_t count = table.size(0), row = *padding_index + (*padding_index < 0 ? count : 0);
    check<IndexError>(
        row >= 0 && row < count, "row_parallel_embedding: the padding index {} is outside a table of {} rows",
        *padding_index, count);
    if (row >= first && row < first + rows) own_padding = row - first;
  }
  const Tensor own = rows > 0 ? to_local(table) : constant_pad(to_local(table), {0, 0, 0, 1}, 0);
  const Tensor found = embedding(where(is_mine, known - first, 0), own, own_padding, false);
  return from_local(where(is_mine.unsqueeze(-1), found, 0), mesh, Partial());
}

}  // namespace pullback::distributed
