#include "pullback/ops/random/rand.h"

#include <cmath>

#include "pullback/core/dispatch/layers.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/creation/factory_options.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/search.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/surrogate_gradient.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/random/distributions.h"
#include "pullback/ops/random/drawn_like.h"
#include "pullback/ops/random/philox_draws.h"
#include "pullback/ops/random/twister.h"
#include "pullback/ops/reduce/cumsum.h"
#include "pullback/ops/reduce/min_max.h"
#include "pullback/ops/reduce/sort.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/ops/shape/view_as_real.h"
#include "pullback/ops/support/dtypes.h"
#include "pullback/ops/support/require.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

enum class Density : uint8_t { uniform, normal };

/// `is_contiguous` is about the tensor that the numbers are for; see `twister_normal`.
Tensor draw_real(Density density, const Region& region, DType dtype, MaybeDevice device, Generator* generator,
                 bool is_contiguous) {
  if (!is_twister(generator))
    return (density == Density::uniform ? philox_uniform : philox_normal)(
        region, dtype, device.value_or(Device::cpu), generator);
  return density == Density::uniform
             ? twister_uniform(region.shape, {dtype, device}, 0, 1, generator)
             : twister_normal(region.shape, {dtype, device}, 0, 1, is_contiguous, generator);
}

Tensor draw_inexact(Density density, const Region& region, TensorOptions options, Generator* generator,
                    bool is_contiguous = true) {
  const DType dtype = options.dtype.value_or(default_dtype());
  if (is_complex(dtype)) {
    Region pairs = region;
    pairs.shape.push_back(2);
    if (!pairs.whole.empty()) {
      pairs.whole.push_back(2);
      pairs.origin.push_back(0);
    }
    const Tensor parts = draw_real(density, pairs, real_dtype(dtype), options.device, generator, is_contiguous);
    // The two parts of a normal draw share its variance of 1. The clone is no view, and so can become a leaf.
    return view_as_complex(density == Density::normal ? parts * std::sqrt(0.5) : parts).clone();
  }
  check_floating(density == Density::uniform ? "rand" : "randn", dtype);
  return draw_real(density, region, dtype, options.device, generator, is_contiguous);
}

/// Whether a new tensor like this one is contiguous.
bool has_axes_in_order(const Tensor& tensor) {
  return tensor.is_contiguous() ||
         is_contiguous(tensor.shape(), dense_strides_like(tensor.shape(), tensor.geometry().strides));
}

/// A `prototype`, if there is one, is passed to `drawn_like`.
Tensor draw_flags(const Tensor& probabilities, const Tensor& prototype, Generator* generator) {
  require_all(logical_and(ge(probabilities, 0), le(probabilities, 1)), "bernoulli: each probability must be in [0, 1]");
  const TensorOptions options{compute_dtype(probabilities.dtype()), probabilities.device()};
  const auto uniform = [&](const Region& region) { return rand_in(region, options, generator); };
  const Tensor levels = prototype.defined() ? drawn_like(prototype, generator, uniform)
                                            : drawn_in_parts(probabilities, generator, uniform);
  return with_zero_gradient(lt(levels, probabilities).to(probabilities.dtype()), probabilities);
}

template <auto factory>
Tensor random_sized(ShapeRef shape, MaybeDType dtype, MaybeDevice device, Generator* generator) {
  return factory(shape, {dtype, device}, generator);
}

/// Returns the drawn values with the prototype's strides, and as its subclass if it has one.
Tensor held_like(const Tensor& prototype, const Tensor& drawn) {
  // Draws that `vmap` has batched cannot be copied into one tensor like the prototype, so they are returned as they
  // are.
  if (complete_subclass_of(prototype) == nullptr && (prototype.is_contiguous() || drawn.impl()->wrapper)) return drawn;
  return empty_like(prototype, drawn.options()).copy_(drawn);
}

TensorOptions options_like(const Tensor& prototype, MaybeDType dtype, MaybeDevice device) {
  return {dtype.value_or(prototype.dtype()), device.value_or(prototype.device())};
}

template <Density density>
Tensor random_like(const Tensor& prototype, MaybeDType dtype, MaybeDevice device, Generator* generator) {
  const bool is_contiguous = !is_twister(generator) || has_axes_in_order(prototype);
  return held_like(
      prototype, drawn_like(prototype, generator, [&](const Region& region) {
        return draw_inexact(density, region, options_like(prototype, dtype, device), generator, is_contiguous);
      }));
}

Tensor integers_like(const Tensor& prototype, int64_t low, int64_t high, MaybeDType dtype, MaybeDevice device,
                     Generator* generator) {
  return held_like(prototype, drawn_like(prototype, generator, [&](const Region& region) {
                     return randint_in(region, low, high, options_like(prototype, dtype, device), generator);
                   }));
}

#define PULLBACK_RANDOM_OPTIONS PULLBACK_OPTIONS ", Generator? generator=None"

const Op rand_composites[] = {
    composite<random_sized<rand>>("rand", "Shape... size, " PULLBACK_RANDOM_OPTIONS),
    composite<random_sized<randn>>("randn", "Shape... size, " PULLBACK_RANDOM_OPTIONS),
    composite<random_like<Density::uniform>>("rand_like", "Tensor input, " PULLBACK_RANDOM_OPTIONS),
    composite<random_like<Density::normal>>("randn_like", "Tensor input, " PULLBACK_RANDOM_OPTIONS),
    composite("randint", "int high, Shape size, " PULLBACK_RANDOM_OPTIONS,
              [](int64_t high, ShapeRef shape, MaybeDType t, MaybeDevice d, Generator* g) {
                return randint(0, high, shape, {t, d}, g);
              }),
    composite("randint", "int low, int high, Shape size, " PULLBACK_RANDOM_OPTIONS,
              [](int64_t low, int64_t high, ShapeRef shape, MaybeDType t, MaybeDevice d, Generator* g) {
                return randint(low, high, shape, {t, d}, g);
              }),
    composite<integers_like>("randint_like", "Tensor input, int low, int high, " PULLBACK_RANDOM_OPTIONS),
    composite("randint_like", "Tensor input, int high, " PULLBACK_RANDOM_OPTIONS,
              [](const Tensor& prototype, int64_t high, MaybeDType t, MaybeDevice d, Generator* g) {
                return integers_like(prototype, 0, high, t, d, g);
              }),
    composite("randperm", "int n, " PULLBACK_RANDOM_OPTIONS,
              [](SymInt count, MaybeDType t, MaybeDevice d, Generator* g) { return randperm(count, {t, d}, g); }),
    composite<bernoulli>("bernoulli", "Tensor input, *, Generator? generator=None"),
    composite("bernoulli", "Tensor input, float p, *, Generator? generator=None",
              [](const Tensor& input, double p, Generator* g) {
                const auto chances = [&](const Region& region) {
                  return full(region.shape, p, {DType::float64, input.device()});
                };
                return bernoulli(drawn_in_parts(input, g, chances), g).to(input.dtype());
              }),
    composite("bernoulli_", "Tensor input, float p=0.5, *, Generator? generator=None",
              [](const Tensor& input, double p, Generator* g) {
                check(p >= 0 && p <= 1, "bernoulli_: p must be in [0, 1], got {}", p);
                return input.copy_(bernoulli_mask(input, p, g));
              }),
    composite("bernoulli_", "Tensor input, Tensor p, *, Generator? generator=None",
              [](const Tensor& input, const Tensor& p, Generator* g) {
                return input.copy_(draw_flags(p.expand(input.shape()), input, g));
              }),
    composite<multinomial>(
        "multinomial", "Tensor input, int num_samples, bool replacement=False, *, Generator? generator=None"),
    composite<uniform_>("uniform_", "Tensor input, float from=0.0, float to=1.0, *, Generator? generator=None"),
    composite<normal_>("normal_", "Tensor input, float mean=0.0, float std=1.0, *, Generator? generator=None"),
};

}  // namespace

Tensor detail::bernoulli_mask(const Tensor& prototype, double probability, Generator* generator) {
  return drawn_like(prototype, generator, [&](const Region& region) {
    return is_twister(generator) ? twister_bernoulli(region.shape, prototype.device(), probability, generator)
                                 : philox_bernoulli(region, prototype.device(), probability, generator);
  });
}

Tensor detail::rand_in(const Region& region, TensorOptions options, Generator* generator) {
  return draw_inexact(Density::uniform, region, options, generator);
}

Tensor detail::randn_in(const Region& region, TensorOptions options, Generator* generator) {
  return draw_inexact(Density::normal, region, options, generator);
}

Tensor detail::randint_in(const Region& region, int64_t low, int64_t high, TensorOptions options,
                          Generator* generator) {
  check(low < high, "randint: low must be less than high, got {} and {}", low, high);
  const DType dtype = options.dtype.value_or(DType::int64);
  check<NotImplementedError>(!is_complex(dtype), "randint: not implemented for {}", dtype);
  check(dtype != DType::boolean || (low >= 0 && high <= 2), "randint: [{}, {}) is out of bounds for bool", low, high);
  for (const int64_t bound : {low, high - 1}) check_fits(bound, dtype);
  if (is_twister(generator))
    return twister_integers(
        region.shape, options, low, static_cast<uint64_t>(high) - static_cast<uint64_t>(low), generator);
  return philox_integers(region, dtype, options.device.value_or(Device::cpu), low, high, generator);
}

Tensor rand(ShapeRef shape, TensorOptions options, Generator* generator) {
  return rand_in({shape.copy()}, options, generator);
}

Tensor randn(ShapeRef shape, TensorOptions options, Generator* generator) {
  return randn_in({shape.copy()}, options, generator);
}

Tensor randint(int64_t low, int64_t high, ShapeRef shape, TensorOptions options, Generator* generator) {
  return randint_in({shape.copy()}, low, high, options, generator);
}

Tensor randperm(SymInt count, TensorOptions options, Generator* generator) {
  check<NotImplementedError>(options.dtype != DType::boolean, "randperm: not implemented for bool");
  if (options.dtype && count > 0) check_fits(count.value() - 1, *options.dtype);
  const Tensor order =
      is_twister(generator) ? twister_permutation(count, options.device.value_or(Device::cpu), generator)
                            : argsort(randint(0, INT64_MAX, count, {.device = options.device}, generator));
  return order.to(options.dtype.value_or(DType::int64));
}

Tensor bernoulli(const Tensor& probabilities, Generator* generator) { return draw_flags(probabilities, {}, generator); }

Tensor multinomial(const Tensor& weights, int64_t samples, bool replacement, Generator* generator) {
  check(weights.is_floating_point() && (weights.dim() == 1 || weights.dim() == 2) && weights.shape(-1) > 0,
        "multinomial: expected a floating vector or matrix of weights, got {} of shape {}", weights.dtype(),
        weights.shape());
  check(samples > 0 && (replacement || samples <= weights.shape(-1)),
        "multinomial: cannot draw {} samples from {} categories{}", samples, weights.shape(-1),
        replacement ? "" : " without replacement");
  check(weights.shape(-1) <= 1 << 24, "multinomial: the number of categories cannot exceed 2^24, got {}",
        weights.shape(-1));
  const Tensor wide = weights.detach().to(DType::float64);
  const Tensor total = wide.sum(-1, true);
  require_all(logical_and(ge(amin(wide, -1, true), 0), logical_and(gt(total, 0), isfinite(total))),
              "multinomial: each row of weights must be finite, not negative, and not all zero");
  // Each category waits for an exponential time at its own rate; the order of arrival is a draw without replacement.
  if (is_twister(generator) && (!replacement || samples == 1)) {
    const Tensor speeds = weights.detach() / standard_exponential(weights, generator).to(weights.dtype());
    return samples == 1 ? argmax(speeds, -1, true) : topk(speeds, samples).indices;
  }
  if (!replacement && samples > 1) {
    return topk(wide / -log(rand(wide.shape(), wide.options(), generator)), samples).indices;
  }
  Shape shape = wide.shape().copy();
  shape.back() = samples;
  const Tensor totals = cumsum(wide, -1);
  const Tensor targets = rand(shape, wide.options(), generator) * totals.narrow(-1, -1, 1);
  return searchsorted(trimmed(totals, -1, 0, 1), targets, true);
}

const Tensor& uniform_(const Tensor& target, double low, double high, Generator* generator) {
  check(low <= high && std::isfinite(high - low), "uniform_: expected a finite range with from <= to, got {} and {}",
        low, high);
  if (target.is_complex()) {
    uniform_(view_as_real(target), low, high, generator);
    return target;
  }
  for (const double number : {low, high, high - low}) check_fits(number, target.dtype());
  if (is_twister(generator)) {
    check_floating("uniform_", target.dtype());
    return target.copy_(drawn_like(target, generator, [&](const Region& region) {
      return twister_uniform(region.shape, target.options(), low, high, generator);
    }));
  }
  const auto uniform = [&](const Region& region) { return rand_in(region, target.options(), generator); };
  const Tensor values = drawn_like(target, generator, uniform).mul_(high - low).add_(low);
  // Rounding can carry a draw up to the bound that is excluded.
  return target.copy_(where(lt(values, high), values, low));
}

const Tensor& normal_(const Tensor& target, double mean, double std, Generator* generator) {
  check(std >= 0, "normal_: expected std >= 0, got {}", std);
  if (is_twister(generator) && target.is_floating_point()) {
    return target.copy_(drawn_like(target, generator, [&](const Region& region) {
      return twister_normal(region.shape, target.options(), mean, std, target.is_contiguous(), generator);
    }));
  }
  const auto standard = [&](const Region& region) {
    return draw_inexact(
        Density::normal, region, target.options(), generator, !is_twister(generator) || target.is_contiguous());
  };
  return target.copy_(drawn_like(target, generator, standard))
      .mul_(std)
      .add_(target.is_complex() ? Scalar(std::complex(mean, mean)) : Scalar(mean));
}

Tensor rand_like(const Tensor& prototype, TensorOptions options, Generator* generator) {
  return random_like<Density::uniform>(prototype, options.dtype, options.device, generator);
}

Tensor randn_like(const Tensor& prototype, TensorOptions options, Generator* generator) {
  return random_like<Density::normal>(prototype, options.dtype, options.device, generator);
}

Tensor randint_like(const Tensor& prototype, int64_t low, int64_t high, TensorOptions options, Generator* generator) {
  return integers_like(prototype, low, high, options.dtype, options.device, generator);
}

}  // namespace pullback
