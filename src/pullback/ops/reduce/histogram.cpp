#include "pullback/ops/reduce/histogram.h"

#include <cmath>

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/index/search.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/cumsum.h"
#include "pullback/ops/reduce/min_max.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/ops/support/dtypes.h"
#include "pullback/ops/support/require.h"

namespace pullback {
namespace {

using namespace detail;

/// The total weight in each of `count` bins, of the items that are `inside`. No weights means ones.
Tensor bin_totals(const Tensor& bins, const Tensor& inside, const Tensor& weights, SymInt count) {
  const Tensor terms = weights.defined() ? weights.to(DType::float64) : ones({}, bins.options());
  return index_put(expanded_zeros(count + 1, terms.options()), where(inside, bins, count), terms, true)
      .narrow(0, 0, count);
}

struct BinRange {
  double low;
  double high;
};

BinRange range_of_values(const Tensor& values) {
  if (values.sym_numel() == 0) return {0, 1};
  return {amin(values).item<double>(), amax(values).item<double>()};
}

/// A range that is one point grows by `margin` on each side.
BinRange checked_range(BinRange range, int64_t bins, double margin) {
  check(bins > 0, "histogram: the number of bins must be greater than 0, got {}", bins);
  check(std::isfinite(range.low) && std::isfinite(range.high) && range.low <= range.high,
        "histogram: [{}, {}] is not a finite range", range.low, range.high);
  return range.low == range.high ? BinRange{range.low - margin, range.high + margin} : range;
}

Tensor as_points(const Tensor& input, size_t coordinates) {
  check_floating("histogram", input.dtype());
  check(input.dim() >= 2 && coordinates > 0 && input.shape(-1) == static_cast<int64_t>(coordinates),
        "histogramdd: bins for {} coordinates do not fit points of shape {}", coordinates, input.shape());
  return input.detach().flatten(0, -2);
}

const Op histogram_composites[] = {
    composite<bincount>("bincount", "Tensor input, Tensor? weights=None, int minlength=0"),
    composite<histc>("histc", "Tensor input, int bins=100, float min=0, float max=0"),
    composite<histogram_edges>("_histogram_edges", "Tensor input, int[] bins, Tensor? range"),
    composite<histogramdd>("_histogramdd", "Tensor input, Tensor[] bins, Tensor? weight, bool density"),
};

}  // namespace

Tensor bincount(const Tensor& input, const Tensor& weights, int64_t least) {
  check<NotImplementedError>(
      kind_of(input.dtype()) == DTypeKind::integer, "bincount: not implemented for {}", input.dtype());
  check(input.dim() == 1 && least >= 0 && (!weights.defined() || weights.shape() == input.shape()),
        "bincount: expected a vector, weights of its length and minlength >= 0, got shape {} and minlength {}",
        input.shape(), least);
  if (input.sym_numel() == 0) return zeros({least}, {DType::int64, input.device()});
  require_all(ge(amin(input), 0), "bincount: the input must not be negative");
  const Scalar largest = amax(input).item();
  check_fits(largest, DType::int64);
  const SymInt count = std::max<SymInt>(least, SymInt(largest.to<int64_t>()) + 1);
  const Tensor totals = totals_by_position(input, weights, count);
  return weights.defined() && weights.dtype() == DType::float32 ? totals.to(DType::float32) : totals;
}

Tensor histc(const Tensor& input, int64_t bins, double least, double most) {
  check_floating("histc", input.dtype());
  const Tensor x = input.detach().flatten().to(compute_dtype(input.dtype()));
  const auto [low, high] = checked_range(least == most ? range_of_values(x) : BinRange{least, most}, bins, 1);
  const Tensor start = full({}, low, x.options()), end = full({}, high, x.options());
  const Tensor places = clamp_max(((x - start) * bins / (end - start)).to(DType::int64), bins - 1);
  return bin_totals(places, logical_and(ge(x, start), le(x, end)), {}, bins).to(input.dtype());
}

Tensors histogram_edges(const Tensor& input, IntList bins, const Tensor& ranges) {
  const Tensor points = as_points(input, bins.size());
  check(!ranges.defined() || (ranges.dim() == 1 && ranges.shape(0) == 2 * points.shape(1)),
        "histogram: the range needs two numbers for each coordinate");
  Tensors edges;
  for (int64_t i = 0; i < std::ssize(bins); ++i) {
    const BinRange range = ranges.defined() ? BinRange{ranges[2 * i].item<double>(), ranges[2 * i + 1].item<double>()}
                                            : range_of_values(points.select(1, i));
    const auto [low, high] = checked_range(range, bins[i], 0.5);
    edges.push_back(linspace(low, high, SymInt(bins[i]) + 1, input.options()));
  }
  return edges;
}

Tensor histogramdd(const Tensor& input, TensorList edges, const Tensor& weights, bool density) {
  const Tensor points = as_points(input, edges.size());
  check(
      !weights.defined() || weights.sym_numel() == points.shape(0), "histogram: expected {} weights", points.shape(0));
  Tensor places = *Operand(0), inside = *Operand(true), volumes = ones({}, input.options());
  for (int64_t i = 0; i < std::ssize(edges); ++i) {
    const Tensor x = points.select(1, i), edge = edges[i].detach();
    check(edge.dim() == 1 && edge.shape(0) > 1, "histogram: edges of shape {} bound no bin", edge.shape());
    places = places * (edge.shape(0) - 1) + searchsorted(trimmed(edge, 0, 1, 1), x, true);
    inside = logical_and(inside, logical_and(ge(x, edge[0]), le(x, edge[-1])));
    volumes = volumes.unsqueeze(-1) * diff(edge);
  }
  const Tensor totals =
      bin_totals(places, inside, weights.defined() ? weights.flatten() : weights, volumes.sym_numel())
          .view(volumes.shape())
          .to(input.dtype());
  return density ? totals / totals.sum() / volumes : totals;
}

}  // namespace pullback
