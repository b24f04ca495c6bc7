#include "pullback/sparse/rows.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/nn/embedding/bag_ops.h"
#include "pullback/ops/nn/embedding/embedding.h"
#include "pullback/ops/pointwise/arithmetic.h"

namespace pullback {
namespace {

using namespace detail;

// It trusts the shapes and dtypes of its operands, so no stored program may call it.
const Op update_rows_op =
    primitive("_update_rows",
              "Tensor![] tables, Tensor rows, int row_count, Tensor values, Tensor? picks, Tensor rate, int rule, "
              "float factor, float beta1, float beta2, float eps, bool maximize")
        .shape([] { return TensorMetas(); })
        .kernel([](TensorList, TensorList tables, const Tensor& rows, int64_t row_count, const Tensor& values,
                   const Tensor& picks, const Tensor& rate, kernels::RowRule rule, double factor, double beta1,
                   double beta2, double eps, bool maximize) {
          visit_float_or_double(values.dtype(), [&]<class T>(T) {
            const auto table = [&](size_t i) { return i < tables.size() ? tables[i].data<T>() : nullptr; };
            kernels::update_rows<T>(
                {rule, factor * *packed(rate, DType::float64).data<double>(), beta1, beta2, eps, maximize},
                {rows.numel(), packed(rows).data<int64_t>(), data_or_null<int64_t>(packed(picks)),
                 packed(values).data<T>(), values.size(0)},
                {row_count, tables[0].numel() / row_count, table(0), table(1), table(2)});
          });
        })
        .checks_values(1,
                       [](TensorList, const Tensor& rows, int64_t count) {
                         return all_elements<int64_t>(rows, [count](int64_t row) { return row >= 0 && row < count; });
                       })
        .bound_to_process();

bool is_plain(const Tensor& tensor) {
  return !tensor.impl()->wrapper && tensor.device() == Device::cpu && thread_state.dual_level == 0;
}

}  // namespace

Tensor detail::sparse_picked_rows(const Tensor& rows, const Tensor& values, const Tensor& picks, ShapeRef shape) {
  if (values.requires_grad() || !is_plain(values) || !is_plain(picks))
    return sparse_rows(rows, index_select(values, 0, picks), shape);
  return sparse::detail::from_picked_entries({{rows.unsqueeze(0).clone(), values, false}, picks}, shape);
}

namespace sparse::detail {

Tensor merged_coordinates(const Tensor& indices, ShapeRef shape) {
  Tensor positions = indices[0];
  for (int64_t axis = 1; axis < indices.size(0); ++axis) positions = positions * shape[axis] + indices[axis];
  return positions;
}

bool can_update_rows(const Tensor& grad, TensorList tables) {
  const auto fits = [&](const Tensor& table) {
    return is_plain(table) && table.is_contiguous() && table.dtype() == grad.dtype() && table.shape() == grad.shape();
  };
  return grad.layout() == Layout::sparse_coo && grad.impl()->is_subclass() && is_float_or_double(grad.dtype()) &&
         thread_state.level == nullptr && thread_state.mode == nullptr && std::ranges::all_of(tables, fits) &&
         tables[0].numel() > 0 &&
         std::ranges::none_of(tables, [values = picked_entries(grad).entries.values](const Tensor& table) {
           return !is_plain(values) || table.impl()->storage == values.impl()->storage;
         });
}

void update_rows(const Tensor& grad, TensorList tables, const Tensor& rate, const kernels::RowSettings& settings) {
  const NoGrad no_grad;
  const auto [entries, picks] = picked_entries(grad);
  int64_t row_count = 1;
  for (int64_t axis = 0; axis < entries.indices.size(0); ++axis) row_count *= grad.size(axis);
  update_rows_op.results(
      tables, merged_coordinates(entries.indices, grad.shape()), row_count, entries.values, picks, rate,
      static_cast<int64_t>(settings.rule), settings.rate, settings.beta1, settings.beta2, settings.eps,
      settings.maximize);
}

}  // namespace sparse::detail
}  // namespace pullback
