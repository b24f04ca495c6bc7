#include "pullback/ops/fft/windows.h"

#include <numbers>

#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/factory_options.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/special.h"
#include "pullback/ops/pointwise/transcendental.h"

namespace pullback {
namespace {

using namespace detail;

/// `shape` gives the window's height at positions that run from -1 to 1. A single point has the height 1.
Tensor sampled_window(std::string_view op, int64_t length, bool periodic, TensorOptions options,
                      FunctionRef<Tensor(const Tensor&)> shape) {
  const DType dtype = options.dtype.value_or(default_dtype());
  check(length >= 0 && is_floating(dtype), "{}: expected a length of at least 0 and a floating dtype, got {} and {}",
        op, length, dtype);
  if (length <= 1) return ones({length}, {dtype, options.device});
  return shape(arange(length, {DType::float64, options.device}) * 2 / (periodic ? length : length - 1) - 1).to(dtype);
}

Tensor cosine_of_periods(const Tensor& x, int periods) { return cos(periods * std::numbers::pi * x); }

template <auto window>
Tensor plain_window(int64_t length, bool periodic, MaybeDType dtype, MaybeDevice device) {
  return window(length, periodic, {dtype, device});
}

#define PULLBACK_WINDOW(shape) "int window_length, bool periodic=True, " shape PULLBACK_OPTIONS

const Op window_composites[] = {
    composite<plain_window<hann_window>>("hann_window", PULLBACK_WINDOW()),
    composite<plain_window<blackman_window>>("blackman_window", PULLBACK_WINDOW()),
    composite<plain_window<bartlett_window>>("bartlett_window", PULLBACK_WINDOW()),
    composite("hamming_window", PULLBACK_WINDOW("float alpha=0.54, float beta=0.46, "),
              [](int64_t length, bool periodic, double alpha, double beta, MaybeDType t, MaybeDevice d) {
                return hamming_window(length, periodic, alpha, beta, {t, d});
              }),
    composite("kaiser_window", PULLBACK_WINDOW("float beta=12.0, "),
              [](int64_t length, bool periodic, double beta, MaybeDType t, MaybeDevice d) {
                return kaiser_window(length, periodic, beta, {t, d});
              }),
};

}  // namespace

Tensor hann_window(int64_t length, bool periodic, TensorOptions options) {
  return sampled_window(
      "hann_window", length, periodic, options, [](const Tensor& x) { return 0.5 + 0.5 * cosine_of_periods(x, 1); });
}

Tensor hamming_window(int64_t length, bool periodic, double alpha, double beta, TensorOptions options) {
  return sampled_window("hamming_window", length, periodic, options, [&](const Tensor& x) {
    return alpha + beta * cosine_of_periods(x, 1);
  });
}

Tensor blackman_window(int64_t length, bool periodic, TensorOptions options) {
  return sampled_window("blackman_window", length, periodic, options, [](const Tensor& x) {
    return 0.42 + 0.5 * cosine_of_periods(x, 1) + 0.08 * cosine_of_periods(x, 2);
  });
}

Tensor bartlett_window(int64_t length, bool periodic, TensorOptions options) {
  return sampled_window("bartlett_window", length, periodic, options, [](const Tensor& x) { return 1 - abs(x); });
}

Tensor kaiser_window(int64_t length, bool periodic, double beta, TensorOptions options) {
  return sampled_window("kaiser_window", length, periodic, options, [&](const Tensor& x) {
    return i0(beta * sqrt(1 - square(x))) / i0(full({}, beta, x.options()));
  });
}

}  // namespace pullback
