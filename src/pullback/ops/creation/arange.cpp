#include "pullback/ops/creation/arange.h"

#include <cmath>

#include "pullback/base/parallel.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/ops/creation/factory_options.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/complex.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/support/axes.h"

namespace pullback {
namespace {

using namespace detail;

const Op iota_op =
    primitive("_iota", "int count, Device device")
        .shape([](SymInt count, Device device) { return TensorMeta{{count}, DType::int64, {}, device}; })
        .kernel([](const Tensor& out, int64_t count) {
          auto* numbers = out.data<int64_t>();
          parallel_for(count, 4 * kernels::kElementsPerThread, [numbers](int64_t begin, int64_t end) {
#pragma omp simd
            for (int64_t i = begin; i < end; ++i) numbers[i] = i;
          });
        });

void check_ordered(TensorOptions options) {
  check<NotImplementedError>(options.dtype != DType::boolean, "arange: not implemented for bool");
  check<NotImplementedError>(
      !options.dtype || !is_complex(*options.dtype), "arange: not implemented for complex dtypes");
}

/// `arange` between sizes, which may be symbolic.
Tensor counted(SymInt start, SymInt end, TensorOptions options) {
  check(start <= end, "arange: cannot go from {} to {} in steps of 1", start, end);
  check_ordered(options);
  const Tensor numbers = arange(end - start, {.device = options.device});
  return (start.identity() == 0 ? numbers : numbers + start).to(options.dtype.value_or(DType::int64));
}

/// Without a dtype, complex ends give a complex result.
DType dtype_between(Scalar start, Scalar end, MaybeDType wanted) {
  check<NotImplementedError>(wanted != DType::boolean, "evenly spaced numbers cannot have the dtype bool");
  const DType natural = dtype_for_number(promote_types(promote_types(start.dtype(), end.dtype()), DType::float64));
  check(!is_complex(natural) || is_complex(wanted.value_or(natural)), "complex ends need a complex dtype, got {}",
        wanted.value_or(natural));
  return wanted.value_or(natural);
}

/// Between whole numbers, the ends are truncated.
Scalar end_in(DType dtype, Scalar end) { return is_inexact(dtype) ? end : std::trunc(end.to<double>()); }

Tensor powers_between(Scalar start, Scalar end, SymInt steps, double base, MaybeDType wanted, MaybeDevice device) {
  const DType dtype = dtype_between(start, end, wanted), wide = promote_types(dtype, DType::float64);
  return pow(base, linspace(end_in(dtype, start), end_in(dtype, end), steps, {wide, device})).to(dtype);
}

Tensor real_linspace(double start, double end, SymInt steps, DType dtype, MaybeDevice device) {
  const Tensor i = arange(steps, {DType::float64, device});
  // The ends and the step are rounded as in PyTorch. A value that lies exactly on a point, such as a histogram's edge,
  // then falls on the same side of it in both.
  const auto rounded = [&](double x) {
    return dtype == DType::float32 && std::abs(x) < 0x1p127 ? static_cast<float>(x) : x;
  };
  start = rounded(start);
  end = rounded(end);
  // Each half is counted from its own end, so both ends are exact.
  const auto spaced_by = [&](const auto& step) {
    return where(lt(i, (steps + 1) / 2), start + i * step, end - (steps - 1 - i) * step).to(dtype);
  };
  const double span = rounded(end - start);
  if (!steps.is_symbolic()) return spaced_by(steps > 1 ? rounded(span / static_cast<double>(steps.value() - 1)) : 0);
  const Tensor zero = zeros({}, i.options()), step = (zero + span) / maximum(zero + (steps - 1), zero + 1);
  return spaced_by(dtype == DType::float32 && std::abs(span) < 0x1p127 ? step.to(dtype).to(DType::float64) : step);
}

const Op arange_composites[] = {
    composite("arange", "int end, " PULLBACK_OPTIONS,
              [](SymInt end, MaybeDType t, MaybeDevice d) { return counted(0, end, {t, d}); }),
    composite("arange", "int start, int end, " PULLBACK_OPTIONS,
              [](SymInt start, SymInt end, MaybeDType t, MaybeDevice d) { return counted(start, end, {t, d}); }),
    composite("arange", "Scalar end, " PULLBACK_OPTIONS,
              [](Scalar end, MaybeDType t, MaybeDevice d) { return arange(0, end, 1, {t, d}); }),
    composite("arange", "Scalar start, Scalar end, Scalar step=1, " PULLBACK_OPTIONS,
              [](Scalar start, Scalar end, Scalar step, MaybeDType t, MaybeDevice d) {
                return arange(start, end, step, {t, d});
              }),
    composite("linspace", "Scalar start, Scalar end, int steps, " PULLBACK_OPTIONS,
              [](Scalar start, Scalar end, SymInt steps, MaybeDType t, MaybeDevice d) {
                return linspace(start, end, steps, {t, d});
              }),
    composite<powers_between>("logspace", "Scalar start, Scalar end, int steps, float base=10.0, " PULLBACK_OPTIONS),
};

}  // namespace

Tensor arange(SymInt count, TensorOptions options) {
  check_ordered(options);
  return iota_op(count, options.device.value_or(Device::cpu)).to(options.dtype.value_or(DType::int64));
}

Tensor arange(Scalar start, Scalar end, Scalar step, TensorOptions options) {
  check_ordered(options);
  const bool real = is_inexact(promote_types(start.dtype(), promote_types(end.dtype(), step.dtype())));
  const auto is_in_range = [](Scalar bound) { return std::abs(bound.to<double>()) < 0x1p63; };
  if (real && options.dtype == DType::int64 && is_in_range(start) && is_in_range(end) && is_in_range(step))
    return arange(start.to<int64_t>(), end.to<int64_t>(), step.to<int64_t>(), options);
  const long double first = real ? start.to<double>() : start.to<long double>();
  const long double steps = real ? (end.to<double>() - start.to<double>()) / step.to<double>()
                                 : (end.to<long double>() - first) / step.to<long double>();
  check(steps >= 0 && steps < 0x1p62L, "arange: cannot go from {} to {} in steps of {}", start.to<double>(),
        end.to<double>(), step.to<double>());
  Tensor values =
      arange(static_cast<int64_t>(std::ceil(steps)), {real ? DType::float64 : DType::int64, options.device});
  if (step.to<double>() != 1) values = values * step;
  if (first != 0) values = values + start;
  return values.to(options.dtype.value_or(real ? default_dtype() : DType::int64));
}

Tensor linspace(Scalar start, Scalar end, SymInt steps, TensorOptions options) {
  check(steps >= 0, "linspace: the number of steps must not be negative, got {}", steps);
  const DType dtype = dtype_between(start, end, options.dtype);
  const auto from = end_in(dtype, start).to<std::complex<double>>(), to = end_in(dtype, end).to<std::complex<double>>();
  Tensor reals = real_linspace(from.real(), to.real(), steps, real_dtype(dtype), options.device);
  if (!is_complex(dtype)) return reals;
  return complex(reals, real_linspace(from.imag(), to.imag(), steps, real_dtype(dtype), options.device));
}

Tensor detail::positions_for(const Tensor& prototype, SymInt count) {
  return arange(count, {.device = prototype.device()});
}

Tensor detail::axis_positions(const Tensor& prototype, int64_t axis) {
  return laid_along(positions_for(prototype, prototype.shape(axis)), axis, prototype.dim());
}

Tensor logspace(Scalar start, Scalar end, SymInt steps, double base, TensorOptions options) {
  return powers_between(start, end, steps, base, options.dtype, options.device);
}

}  // namespace pullback
