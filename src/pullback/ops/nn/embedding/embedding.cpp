#include "pullback/ops/nn/embedding/embedding.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/index/index_op.h"
#include "pullback/ops/nn/embedding/bag_ops.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback {
namespace {

using namespace detail;

// Reads rows as `_index` does, with the gradients that only an embedding has.
const Op embedding_op =
    index_reader("_embedding", "Tensor weight, Tensor[] ids, int first, bool from_end, int? padding_idx, bool sparse")
        .pullback(0, reads(1),
                  [](const Derivation& c) {
                    const Tensor& ids = c.arg<TensorList>(1)[0];
                    const auto padding = c.arg<std::optional<int64_t>>(4);
                    if (c.arg<bool>(5)) {
                      const Tensor rows = ids.flatten();
                      const Tensor values = c.grad().reshape({rows.shape(0), c.shape(0)[1]});
                      if (!padding) return sparse_rows(rows, values, c.shape(0));
                      const Tensor kept = nonzero(ne(rows, *padding)).flatten();
                      return sparse_rows(index(rows, kept), index(values, kept), c.shape(0));
                    }
                    const Tensor values = padding ? where(ne(ids, *padding).unsqueeze(-1), c.grad(), 0) : c.grad();
                    return index_put(expanded_zeros(c.shape(0), values.options()), ids, values, true);
                  })
        .batching([](const BatchedCall& b) {
          const Tensor &tables = b.call.input(0), &ids = b.call.args[1].tensors()[0];
          const auto padding = b.call.args[4].as<std::optional<int64_t>>();
          const Tensor rows = batch_indexed({Call{index_op, b.call.args.first(4)}, b.size})[0];
          check(!b.call.args[5].as<bool>() || !tables.requires_grad(),
                "vmap: embeddings with sparse gradients cannot be batched");
          return Tensors{padding ? where(ne(ids, *padding).unsqueeze(-1), rows, rows.detach()) : rows};
        });

const Op embedding_composites[] = {
    composite<embedding>("embedding", "Tensor input, Tensor weight, int? padding_idx=None, bool sparse=False").layer(),
};

}  // namespace

std::optional<int64_t> detail::checked_padding(std::string_view op, const Tensor& ids, const Tensor& weight,
                                               std::optional<int64_t> padding_index) {
  check(weight.dim() == 2, "{}: the weight must be a matrix, got shape {}", op, weight.shape());
  check(is_index_dtype(ids.dtype()), "{}: the ids must be int32 or int64, got {}", op, ids.dtype());
  if (!padding_index) return {};
  check<IndexError>(*padding_index >= -weight.shape(0) && *padding_index < weight.shape(0),
                    "{}: padding_idx {} is out of range for {} rows", op, *padding_index, weight.shape(0));
  return *padding_index < 0 ? *padding_index + weight.size(0) : *padding_index;
}

Tensor embedding(const Tensor& ids, const Tensor& weight, std::optional<int64_t> padding_index, bool sparse) {
  padding_index = checked_padding("embedding", ids, weight, padding_index);
  return embedding_op(weight, TensorList(ids.to(DType::int64)), 0, false, padding_index, sparse);
}

}  // namespace pullback
