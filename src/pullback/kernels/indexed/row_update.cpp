#include "pullback/kernels/indexed/row_update.h"

#include "pullback/base/error.h"
#include "pullback/kernels/indexed/move_groups.h"
#include "pullback/kernels/radix_sort.h"
#include "pullback/kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pullback/kernels/indexed/row_update.cpp"
#include <hwy/foreach_target.h>

#include "pullback/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pullback::kernels::HWY_NAMESPACE {
namespace {

/// Steps one row, which starts at `start` in the tables.
template <class T>
HWY_INLINE void step_table_row(const RowSettings& settings, const RowTables<T>& tables, int64_t start, const T* grads) {
  const auto constant = [](double value) HWY_ATTR { return simd::broadcast(static_cast<T>(value)); };
  const auto sign = constant(settings.maximize ? -0.0 : 0.0), rate = constant(settings.rate);
  const auto mean_gain = constant(1 - settings.beta1), square_gain = constant(1 - settings.beta2);
  simd::for_each<T>(tables.width, [&](auto at) HWY_ATTR {
    auto direction = hn::Xor(at.load(grads), sign);
    if (settings.rule != RowRule::descent) {
      auto square = at.load(tables.squares + start);
      if (settings.rule == RowRule::adam) {
        const auto mean = at.load(tables.means + start);
        square = hn::MulAdd(hn::MulSub(direction, direction, square), square_gain, square);
        direction = hn::MulAdd(hn::Sub(direction, mean), mean_gain, mean);
        at.store(direction, tables.means + start);
      } else {
        square = hn::MulAdd(direction, direction, square);
      }
      at.store(square, tables.squares + start);
      direction = hn::Div(direction, hn::Add(hn::Sqrt(square), constant(settings.eps)));
    }
    at.store(hn::NegMulAdd(direction, rate, at.load(tables.weights + start)), tables.weights + start);
  });
}

/// The moves are sorted by their targets. `sum` has room for a row.
template <class T>
HWY_FLATTEN void step_sorted_rows(RowSettings settings, std::span<const RowMove> moves, const T* values,
                                  RowTables<T> tables, T* sum) {
  const int64_t count = std::ssize(moves), bytes = tables.width * sizeof(T), ahead = rows_ahead(2 * bytes);
  const auto fetch = [&](int64_t i) HWY_ATTR {
    if (i >= count) return;
    prefetch_row(values + moves[i].from, bytes);
    if (moves[i].to == moves[i - 1].to) return;
    prefetch_row(tables.weights + moves[i].to, bytes);
    if (tables.squares != nullptr) prefetch_row(tables.squares + moves[i].to, bytes);
    if (tables.means != nullptr) prefetch_row(tables.means + moves[i].to, bytes);
  };
  const T* grads = nullptr;
  for (int64_t i = 0; i < count; ++i) {
    fetch(i + ahead);
    const T* const term = values + moves[i].from;
    if (grads != nullptr)
      simd::for_each<T>(tables.width, [&](auto at) HWY_ATTR { at.store(hn::Add(at.load(grads), at.load(term)), sum); });
    grads = grads != nullptr ? sum : term;
    if (i + 1 == count || moves[i + 1].to != moves[i].to)
      step_table_row(settings, tables, moves[i].to, std::exchange(grads, nullptr));
  }
}

}  // namespace
}  // namespace pullback::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pullback::kernels {

template <class T>
void update_rows(const RowSettings& settings, const RowGradient<T>& gradient, const RowTables<T>& tables) {
  if (gradient.count == 0 || tables.width == 0) return;
  const auto list = [&](int64_t begin, int64_t end, RowMove* moves) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t row = gradient.rows[i], pick = gradient.picks != nullptr ? gradient.picks[i] : i;
      if (row < 0 || row >= tables.rows || pick < 0 || pick >= gradient.value_rows) [[unlikely]] {
        fail<IndexError>("index {} of a sparse gradient is out of bounds for {} rows", int64_t{row}, tables.rows);
      }
      moves[i - begin] = {row * tables.width, pick * tables.width};
    }
    return end - begin;
  };
  // Sorting a move costs about as much as moving this many bytes.
  constexpr int64_t kSorting = 128;
  const int64_t groups = groups_for(gradient.count, 2 * tables.width * sizeof(T) + kSorting, Source::scattered);
  const MoveGroups<RowMove> grouped(0, gradient.count, groups, list);
  const auto kernel = PULLBACK_DISPATCH(step_sorted_rows<T>);
  parallel_for(groups, 1, [&](int64_t begin, int64_t end) {
    const Scratch<T> sum(tables.width);
    for (int64_t group = begin; group < end; ++group) {
      const Scratch<RowMove> memory(grouped.size_of(group));
      RowMove* last = memory.data();
      grouped.for_each_batch(group, [&](std::span<const RowMove> batch) { last = std::ranges::copy(batch, last).out; });
      const std::span moves(memory.data(), last);
      radix_sort<&RowMove::to>(moves);
      kernel(settings, moves, gradient.values, tables, sum.data());
    }
  });
}

template void update_rows(const RowSettings&, const RowGradient<float>&, const RowTables<float>&);
template void update_rows(const RowSettings&, const RowGradient<double>&, const RowTables<double>&);

}  // namespace pullback::kernels
#endif
