// Sparse tensors as gradients of the rows of a table, whose values need not have been gathered.
#pragma once

#include "pullback/kernels/indexed/row_update.h"
#include "pullback/sparse/coo.h"

namespace pullback::sparse::detail {

/// If `picks` is defined, entry i has the value `entries.values[picks[i]]`. An embedding bag's gradient has this form,
/// because all the ids of a bag get the same row.
struct PickedEntries {
  Entries entries;
  Tensor picks;
};

PickedEntries picked_entries(const Tensor& tensor);
Tensor from_picked_entries(PickedEntries picked, ShapeRef shape);
Entries coalesced(const PickedEntries& picked, ShapeRef shape);

/// The position of each entry among the sparse axes, if those were one.
Tensor merged_coordinates(const Tensor& indices, ShapeRef shape);

/// Whether `update_rows` takes these operands.
bool can_update_rows(const Tensor& grad, TensorList tables);

/// Takes a step in place, in one pass over the slices that the COO tensor `grad` names. `tables` are the weight, and
/// then as many of the squares and the means as the rule has. `rate` is one number, and multiplies that of the
/// settings.
void update_rows(const Tensor& grad, TensorList tables, const Tensor& rate, const kernels::RowSettings& settings);

}  // namespace pullback::sparse::detail
