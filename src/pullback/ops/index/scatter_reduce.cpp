#include "pullback/ops/index/scatter_reduce.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/creation/copy.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/gather.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/index/index_op.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/rounding.h"
#include "pullback/ops/pointwise/surrogate_gradient.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/sort.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/ops/support/axes.h"

namespace pullback {
namespace {

using namespace detail;

/// The arguments of a scatter: the values that arrive in `input`. `index` and `values` have the same shape.
struct Arrivals {
  const Tensor& input;
  int64_t axis;
  const Tensor& index;
  const Tensor& values;

  Tensor total(const Tensor& terms) const {
    return scatter_add(expanded_zeros(input.shape(), terms.options()), axis, index, terms);
  }
  Tensor count(const Tensor& flags) const { return total(flags.to(DType::int64).expand(index.shape())); }
};

/// Sorts the values by destination, and multiplies each run of equal destinations with a log-step scan.
Tensor arrived_products(const Arrivals& a) {
  const auto [places, order] = sort(a.index, a.axis);
  Tensor products = gather(a.values, a.axis, order);
  const auto same_run = [&, &places = places](int64_t reach) {
    return eq(trimmed(places, a.axis, 0, reach), trimmed(places, a.axis, reach, 0));
  };
  for (int64_t reach = 1; reach < places.shape(a.axis); reach *= 2) {
    const Tensor earlier = where(same_run(reach), trimmed(products, a.axis, 0, reach), true);
    products = cat({products.narrow(a.axis, 0, reach), earlier * trimmed(products, a.axis, reach, 0)}, a.axis);
  }
  const Tensor partial = slice_scatter(zeros_like(places, {.dtype = DType::boolean}), same_run(1), a.axis, 0, -1);
  return Arrivals{a.input, a.axis, places, products}.total(where(partial, false, products));
}

/// Whether autograd, a transform or a mode may ask for the derivatives of what is made from the arrivals.
bool may_be_differentiated(const Arrivals& a) {
  return (is_grad_enabled() && (a.input.requires_grad() || a.values.requires_grad())) ||
         thread_state.level != nullptr || thread_state.dual_level != 0 || thread_state.mode != nullptr;
}

/// Ties share the gradient equally.
Tensor arrived_extremes(const Arrivals& a, bool include_self, bool largest) {
  const Tensor values = a.values.detach(), input = a.input.detach();
  // Any of the values that arrive can replace an element that does not count.
  Tensor best = scatter_extremes(
      include_self ? input : scatter(input, a.axis, a.index, values), a.axis, a.index, values, largest);
  if (!best.is_floating_point() || !may_be_differentiated(a)) return best;
  const Tensor counts_input = logical_or(eq(a.count(ones({}, a.index.options())), 0), include_self);
  const Tensor wins = eq(values, gather(best, a.axis, a.index)), stays = logical_and(counts_input, eq(input, best));
  const Tensor winners = a.total(where(wins, a.values, 0)) + where(stays, a.input, 0);
  return with_derivatives_of(best, winners / clamp_min(a.count(wins) + stays, 1));
}

Tensor reduce_arrivals(const Arrivals& a, std::string_view reduce, bool include_self) {
  if (reduce == "sum" && include_self) return scatter_add(a.input, a.axis, a.index, a.values);
  if (reduce == "amax" || reduce == "amin") return arrived_extremes(a, include_self, reduce == "amax");
  const Tensor counts = a.count(ones({}, a.index.options()));
  const Tensor untouched = eq(counts, 0), counts_input = logical_or(untouched, include_self);
  if (reduce == "prod") return where(counts_input, a.input, true) * where(untouched, true, arrived_products(a));
  Tensor sums = scatter_add(where(counts_input, a.input, false), a.axis, a.index, a.values);
  if (reduce == "sum") return sums;
  check(reduce == "mean", "scatter_reduce: reduce must be 'sum', 'prod', 'mean', 'amax' or 'amin', got '{}'", reduce);
  return (sums.is_inexact() ? div : floor_divide)(sums, counts + counts_input).to(sums.dtype());
}

Tensor scatter_combining(const Tensor& input, int64_t axis, const Tensor& index, const Tensor& source,
                         std::string_view reduce) {
  check(reduce == "add" || reduce == "multiply", "scatter: reduce must be 'add' or 'multiply', got '{}'", reduce);
  const Tensor values = source.impl()->is_number ? as_element_of(input, source).expand(index.shape()) : source;
  return scatter_reduce(input, axis, index, values, reduce == "add" ? "sum" : "prod");
}

const Op scatter_reduce_composites[] = {
    composite<scatter_reduce>(
        "scatter_reduce", "Tensor input, int dim, Tensor index, Tensor src, str reduce, *, bool include_self=True")
        .in_place(),
    composite<index_reduce>(
        "index_reduce", "Tensor input, int dim, Tensor index, Tensor source, str reduce, *, bool include_self=True")
        .in_place(),
    composite<scatter_combining>("scatter", "Tensor input, int dim, Tensor index, Operand src, *, str reduce")
        .in_place(),
};

}  // namespace

Tensor scatter_reduce(const Tensor& input, int64_t axis, const Tensor& index, const Tensor& source,
                      std::string_view reduce, bool include_self) {
  check(source.dtype() == input.dtype(), "scatter_reduce: the input is {}, but the source {}", input.dtype(),
        source.dtype());
  if (is_half(input.dtype()) && (reduce == "mean" || reduce == "prod")) {
    return scatter_reduce(input.to(DType::float32), axis, index, source.to(DType::float32), reduce, include_self)
        .to(input.dtype());
  }
  return along_axis(input, axis, [&](const Tensor& x, int64_t along) {
    if (index.sym_numel() == 0) return x.clone();
    const Tensor places = index.dim() == 0 ? index.unsqueeze(0) : index;
    Tensor values = source.dim() == 0 ? source.unsqueeze(0) : source;
    check(values.dim() == places.dim(), "scatter_reduce: a source of shape {} does not fit an index of shape {}",
          source.shape(), index.shape());
    for (int64_t each = 0; each < places.dim(); ++each) values = values.narrow(each, 0, places.shape(each));
    return reduce_arrivals({x, along, places, values}, reduce, include_self);
  });
}

Tensor index_reduce(const Tensor& input, int64_t axis, const Tensor& positions, const Tensor& source,
                    std::string_view reduce, bool include_self) {
  return along_axis(input, axis, [&](const Tensor& x, int64_t along) {
    const Tensor values = checked_slices("index_reduce", x, along, positions, source);
    const Tensor spread = laid_along(positions.flatten(), along, x.dim()).expand(values.shape());
    return scatter_reduce(x, along, spread, values, reduce, include_self);
  });
}

}  // namespace pullback
