#include "pullback/ops/random/distributions.h"

#include <cmath>
#include <numbers>

#include "pullback/kernels/special/special.h"
#include "pullback/ops/creation/factory_options.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/each_element.h"
#include "pullback/ops/pointwise/pointwise_op.h"
#include "pullback/ops/pointwise/rounding.h"
#include "pullback/ops/pointwise/surrogate_gradient.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/random/drawn_like.h"
#include "pullback/ops/random/rand.h"
#include "pullback/ops/random/twister.h"
#include "pullback/ops/support/dtypes.h"
#include "pullback/ops/support/require.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

Tensor refuse_second_derivative(const Derivation& /*c*/) {
  fail<NotImplementedError>("a draw from a gamma distribution has no second derivative");
}

const Op gamma_slope_op =
    each_element<kernels::gamma_quantile_slope>("_gamma_quantile_slope", kTwoTensors)
        .pullback(0, reads(), refuse_second_derivative)
        .pullback(1, reads(), refuse_second_derivative);

// These are pure functions of a parameter and a uniform draw.
const Op poisson_op =
    each_element<kernels::draw_poisson>("_draw_poisson", kTwoTensors).pullback(0, reads(), zero_gradient);

const Op gamma_op =
    each_element<kernels::draw_gamma>("_draw_gamma", kTwoTensors).pullback(0, reads(0, result()), [](auto& c) {
      return c.grad() * gamma_slope_op(c.input(0), c.result());
    });

/// Float64 draws strictly between 0 and 1, one for each element of `prototype`.
Tensor open_uniform(const Tensor& prototype, Generator* generator) {
  const auto uniform = [&](const Region& region) {
    return rand_in(region, {DType::float64, prototype.device()}, generator);
  };
  return clamp_min(drawn_like(prototype, generator, uniform), 0x1p-54);
}

#define PULLBACK_GENERATOR ", *, Generator? generator=None"

const Op sampling_composites[] = {
    composite<normal>("normal", "Tensor mean, Operand std=1.0" PULLBACK_GENERATOR),
    composite<normal>("normal", "Operand mean, Tensor std" PULLBACK_GENERATOR),
    composite("normal", "float mean, float std, Shape size, " PULLBACK_OPTIONS ", Generator? generator=None",
              [](double mean, double std, ShapeRef shape, MaybeDType t, MaybeDevice d, Generator* g) {
                check(std >= 0, "normal: expected std >= 0, got {}", std);
                return randn(shape, {t, d}, g) * std + mean;
              }),
    composite<poisson>("poisson", "Tensor input, Generator? generator=None"),
    composite<standard_gamma>("_standard_gamma", "Tensor input, Generator? generator=None"),
    composite<exponential_>("exponential_", "Tensor input, float lambd=1.0" PULLBACK_GENERATOR),
    composite<cauchy_>("cauchy_", "Tensor input, float median=0.0, float sigma=1.0" PULLBACK_GENERATOR),
    composite<geometric_>("geometric_", "Tensor input, float p" PULLBACK_GENERATOR),
    composite<log_normal_>("log_normal_", "Tensor input, float mean=1.0, float std=2.0" PULLBACK_GENERATOR),
    composite<random_>("random_", "Tensor input, int from, int? to" PULLBACK_GENERATOR),
    composite("random_", "Tensor input, int? to=None" PULLBACK_GENERATOR,
              [](const Tensor& x, std::optional<int64_t> high, Generator* g) { return random_(x, 0, high, g); }),
};

}  // namespace

Tensor normal(const Operand& mean, const Operand& std, Generator* generator) {
  const auto [centres, spreads] = promote_to_floating(*mean, *std);
  require_all(ge(spreads, 0), "normal: expected all elements of std >= 0");
  Shape shape = centres.shape().copy();
  broadcast_into(shape, spreads.shape(), "normal");
  const Tensor& like = mean->impl()->is_number ? spreads : centres;
  const auto standard = [&](const Region& region) { return randn_in(region, like.options(), generator); };
  const Tensor noise = like.shape() == shape ? drawn_in_parts(like, generator, standard) : standard({shape});
  return with_zero_gradient(with_zero_gradient(centres.detach() + spreads.detach() * noise, centres), spreads);
}

Tensor poisson(const Tensor& rates, Generator* generator) {
  check_floating("poisson", rates.dtype());
  require_all(ge(rates, 0), "poisson: the rates must not be negative");
  return poisson_op(rates, open_uniform(rates, generator)).to(rates.dtype());
}

Tensor standard_gamma(const Tensor& shapes, Generator* generator) {
  check_floating("standard_gamma", shapes.dtype());
  // A draw that underflows stays positive, so that it has a logarithm.
  double least = std::numeric_limits<float>::min();
  if (shapes.dtype() == DType::float64) least = std::numeric_limits<double>::min();
  if (shapes.dtype() == DType::float16) least = 0x1p-14;
  return clamp_min(gamma_op(shapes, open_uniform(shapes, generator)), least).to(shapes.dtype());
}

const Tensor& exponential_(const Tensor& target, double rate, Generator* generator) {
  check_floating("exponential_", target.dtype());
  check(rate > 0, "exponential_: expected lambda > 0, got {}", rate);
  return target.copy_(standard_exponential(target, generator) / rate);
}

Tensor detail::standard_exponential(const Tensor& prototype, Generator* generator) {
  const Tensor levels = open_uniform(prototype, generator);
  return -(is_twister(generator) ? log1p(-levels) : log(levels));
}

const Tensor& cauchy_(const Tensor& target, double median, double sigma, Generator* generator) {
  check_floating("cauchy_", target.dtype());
  check(sigma > 0, "cauchy_: expected sigma > 0, got {}", sigma);
  return target.copy_(median + sigma * tan(std::numbers::pi * (open_uniform(target, generator) - 0.5)));
}

const Tensor& geometric_(const Tensor& target, double p, Generator* generator) {
  check(p > 0 && p < 1, "geometric_: p must be in (0, 1), got {}", p);
  return target.copy_(ceil(log(open_uniform(target, generator)) / std::log1p(-p)));
}

const Tensor& log_normal_(const Tensor& target, double mean, double std, Generator* generator) {
  check_floating("log_normal_", target.dtype());
  check(std > 0, "log_normal_: expected std > 0, got {}", std);
  const TensorOptions options{DType::float64, target.device()};
  const Tensor noise = drawn_like(target, generator, [&](const Region& region) {
    return is_twister(generator) ? twister_normal(region.shape, options, 0, 1, /*is_contiguous=*/false, generator)
                                 : randn_in(region, options, generator);
  });
  return target.copy_(exp(mean + std * noise));
}

const Tensor& random_(const Tensor& target, int64_t low, std::optional<int64_t> high, Generator* generator) {
  const auto digits = traits_of(target.dtype()).digits;
  const int64_t bound =
      high.value_or(digits >= 63 ? INT64_MAX : (int64_t{1} << digits) + (target.is_floating_point() ? 1 : 0));
  return target.copy_(drawn_like(target, generator, [&](const Region& region) {
    const bool is_whole_range = is_twister(generator) && low == 0 && !high && !target.is_complex();
    return is_whole_range ? twister_whole_range(region.shape, target.options(), generator)
                          : randint_in(region, low, bound, target.options(), generator);
  }));
}

}  // namespace pullback
