#include "pullback/ops/nn/embedding/bag_ops.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/indexed/bags.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/gather.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/index/index_op.h"
#include "pullback/ops/nn/embedding/embedding.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/pad.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback::detail {
namespace {

using Padding = std::optional<int64_t>;

/// Holds contiguous entries for the length of a kernel's call.
struct PackedEntries {
  PackedEntries(const Tensor& given_ids, const Tensor& given_bags, Padding padding, int64_t table_rows,
                int64_t bag_count, int64_t width)
      : ids(packed(given_ids)),
        bags(packed(given_bags)),
        entries{ids.numel(), ids.data<int64_t>(), bags.data<int64_t>(), padding.value_or(-1), table_rows, bag_count,
                width} {}

  Tensor ids;
  Tensor bags;
  kernels::BagEntries entries;
};

void check_bag_operands(const Tensor& matrix, const Tensor& ids, const Tensor& bags) {
  check(matrix.dim() == 2 && matrix.is_floating_point() && ids.dim() == 1 && ids.shape() == bags.shape() &&
            ids.dtype() == DType::int64 && bags.dtype() == DType::int64,
        "embedding_bag: a {} table of shape {} does not fit ids of shape {} in bags of shape {}", matrix.dtype(),
        matrix.shape(), ids.shape(), bags.shape());
}

bool are_rows(const Tensor& ids, int64_t count) {
  return all_elements<int64_t>(ids, [count](int64_t id) { return id >= 0 && id < count; });
}

Tensor entries_that_count(const Tensor& ids, const Tensor& bags, SymInt bag_count, Padding padding) {
  return logical_and(lt(bags, bag_count), ne(ids, padding.value_or(-1)));
}

/// One more row, of zeros, serves the entries that are in no bag.
Tensor with_spare_bag(const Tensor& bag_rows) { return constant_pad(bag_rows, {0, 0, 0, 1}); }

/// The terms of the entries that do not count are exactly 0, and so are their derivatives.
Tensor weighted_terms(const Tensor& rows, const Tensor& weights, const Tensor& counts) {
  const Tensor terms = where(counts.unsqueeze(1), rows.to(compute_dtype(rows.dtype())), 0);
  return weights.defined() ? terms * where(counts, weights, 0).unsqueeze(1) : terms;
}

Tensor sum_bags_in_ops(const Tensor& source, const Tensor& ids, const Tensor& bags, const Tensor& weights, SymInt rows,
                       Padding padding, bool transposed, bool sparse) {
  const Tensor counts = entries_that_count(ids, bags, transposed ? source.shape(0) : rows, padding);
  const Tensor terms = weighted_terms(
      transposed ? index_select(with_spare_bag(source), 0, bags) : embedding(ids, source, padding, sparse), weights,
      counts);
  const Tensor start = expanded_zeros({rows + 1, source.shape(1)}, terms.options());
  return index_add(start, 0, transposed ? ids : bags, terms).narrow(0, 0, rows);
}

const Op dot_bags_op =
    primitive("_dot_bags", "Tensor table, Tensor ids, Tensor bags, Tensor bag_rows, int? padding_idx")
        .when([](const Tensor& table, const Tensor&, const Tensor&, const Tensor& bag_rows) {
          return is_float_or_double(table.dtype()) && bag_rows.dtype() == table.dtype();
        })
        .shape([](const Tensor& table, const Tensor& ids, const Tensor& bags, const Tensor& bag_rows) {
          check_bag_operands(table, ids, bags);
          check(bag_rows.dim() == 2 && bag_rows.shape(1) == table.shape(1),
                "embedding_bag: bags of shape {} do not fit a table of shape {}", bag_rows.shape(), table.shape());
          return TensorMeta{ids.shape().copy(), table.dtype()};
        })
        .kernel([](const Tensor& out, const Tensor& table, const Tensor& ids, const Tensor& bags,
                   const Tensor& bag_rows, Padding padding) {
          const PackedEntries own(ids, bags, padding, table.size(0), bag_rows.size(0), table.size(1));
          visit_float_or_double(out.dtype(), [&]<class T>(T) {
            kernels::dot_bags<T>(own.entries, packed(table).data<T>(), packed(bag_rows).data<T>(), out.data<T>());
          });
        })
        .checks_values(1, [](const Tensor& table, const Tensor& ids) { return are_rows(ids, table.size(0)); })
        .decomposition(
            [](const Tensor& table, const Tensor& ids, const Tensor& bags, const Tensor& bag_rows, Padding padding) {
              const Tensor counts = entries_that_count(ids, bags, bag_rows.shape(0), padding);
              return sum(weighted_terms(embedding(ids, table), {}, counts) *
                             weighted_terms(index_select(with_spare_bag(bag_rows), 0, bags), {}, counts),
                         1);
            });

/// It has an entry for each id other than the padding, as in PyTorch.
Tensor sparse_table_gradient(const Tensor& grad, Tensor ids, Tensor bags, Tensor weights, Padding padding,
                             ShapeRef shape) {
  if (padding) {
    const Tensor kept = nonzero(ne(ids, *padding)).flatten();
    for (Tensor* each : {&ids, &bags, &weights}) {
      if (each->defined()) *each = index(*each, kept);
    }
  }
  if (!weights.defined()) return sparse_picked_rows(ids, with_spare_bag(grad), bags, shape);
  return sparse_rows(ids, index_select(with_spare_bag(grad), 0, bags) * weights.unsqueeze(1), shape);
}

// The result has `rows` rows. If `transposed` is set, the source has a row for each bag, and the result is like a
// table.
const Op sum_bags_op =
    primitive("_sum_bags",
              "Tensor source, Tensor ids, Tensor bags, Tensor? weights, int rows, int? padding_idx, bool transposed, "
              "bool sparse")
        // The kernel would have to copy a table with other strides.
        .when([](const Tensor& source, const Tensor&, const Tensor&, const Tensor&, SymInt, Padding, bool transposed) {
          return transposed || source.is_contiguous();
        })
        .shape([](const Tensor& source, const Tensor& ids, const Tensor& bags, const Tensor& weights, SymInt rows) {
          check_bag_operands(source, ids, bags);
          const DType dtype = compute_dtype(source.dtype());
          check(!weights.defined() || (weights.shape() == ids.shape() && weights.dtype() == dtype),
                "embedding_bag: expected a {} weight for each id", dtype);
          return TensorMeta{{rows, source.shape(1)}, dtype};
        })
        .kernel([](const Tensor& out, const Tensor& source, const Tensor& ids, const Tensor& bags,
                   const Tensor& weights, int64_t rows, Padding padding, bool transposed) {
          const PackedEntries own(ids, bags, padding, transposed ? rows : source.size(0),
                                  transposed ? source.size(0) : rows, source.size(1));
          visit_float_or_double(out.dtype(), [&]<class T>(T) {
            kernels::sum_bags<T>(own.entries, transposed, data_or_null<T>(packed(weights)), packed(source).data_ptr(),
                                 source.dtype(), out.data<T>());
          });
        })
        .checks_values(1, [](const Tensor& source, const Tensor& ids, const Tensor&, const Tensor&, int64_t rows,
                             Padding, bool transposed) { return are_rows(ids, transposed ? rows : source.size(0)); })
        .pullback(0, reads(1, 2, 3),
                  [](const Derivation& c) {
                    const auto padding = c.arg<Padding>(5);
                    if (c.arg<bool>(7))
                      return sparse_table_gradient(c.grad(), c.input(1), c.input(2), c.input(3), padding, c.shape(0));
                    const bool transposed = !c.arg<bool>(6);
                    return sum_bags_op(
                        c.grad(), c.input(1), c.input(2), c.input(3), c.shape(0)[0], padding, transposed, false);
                  })
        .pullback(3, reads(0, 1, 2),
                  [](const Derivation& c) {
                    const bool transposed = c.arg<bool>(6);
                    return dot_bags_op(transposed ? c.grad() : c.input(0), c.input(1), c.input(2),
                                       transposed ? c.input(0) : c.grad(), c.arg<Padding>(5));
                  })
        .decomposition<sum_bags_in_ops>();

Tensor bag_maxima_in_ops(const Tensor& table, const Tensor& ids, const Tensor& bags, SymInt bag_count,
                         Padding padding) {
  const Tensor rows = embedding(ids, table);
  const Tensor places = where(ne(ids, padding.value_or(-1)), bags, bag_count).unsqueeze(1).expand(rows.shape());
  const Shape shape{bag_count + 1, table.shape(1)};
  const Tensor best = scatter_extremes(full(shape, -kInf, rows.options()), 0, places, rows, true);
  const Tensor wins = logical_or(eq(rows, gather(best, 0, places)), isnan(rows));
  const Tensor turns = where(wins, positions_for(ids, ids.shape(0)).unsqueeze(1), ids.shape(0));
  const Tensor first = scatter_extremes(new_zeros(ids, shape) + ids.shape(0), 0, places, turns, false);
  return index(constant_pad(ids, {0, 1}, -1), first.narrow(0, 0, bag_count));
}

const Op bag_maxima_op =
    primitive("_bag_maxima", "Tensor table, Tensor ids, Tensor bags, int bag_count, int? padding_idx")
        .when([](const Tensor& table) { return table.is_contiguous(); })
        .decomposition<bag_maxima_in_ops>()
        .shape([](const Tensor& table, const Tensor& ids, const Tensor& bags, SymInt bag_count) {
          check_bag_operands(table, ids, bags);
          return TensorMeta{{bag_count, table.shape(1)}, DType::int64};
        })
        .kernel([](const Tensor& out, const Tensor& table, const Tensor& ids, const Tensor& bags, int64_t bag_count,
                   Padding padding) {
          const PackedEntries own(ids, bags, padding, table.size(0), bag_count, table.size(1));
          kernels::find_bag_maxima(own.entries, table.data_ptr(), table.dtype(), out.data<int64_t>());
        })
        .checks_values(1, [](const Tensor& table, const Tensor& ids) { return are_rows(ids, table.size(0)); });

}  // namespace

Tensor sum_bags(const Tensor& table, const BagEntries& entries, const Tensor& weights, bool sparse) {
  return sum_bags_op(table, entries.ids, entries.bags, weights, entries.bag_count, entries.padding, false, sparse);
}

Tensor find_bag_maxima(const Tensor& table, const BagEntries& entries) {
  return bag_maxima_op(table.detach(), entries.ids, entries.bags, entries.bag_count, entries.padding);
}

}  // namespace pullback::detail
