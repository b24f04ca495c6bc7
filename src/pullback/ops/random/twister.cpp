#include "pullback/ops/random/twister.h"

#include <algorithm>

#include "pullback/base/scoped.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/kernels/random/twister_draws.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/support/dtypes.h"

namespace pullback::detail {
namespace {

using kernels::MersenneTwister, kernels::NormalOrder;

#define PULLBACK_DRAW "Shape size, DType dtype, Device device, Generator generator"

OpBuilder draw_op(std::string_view name, std::string_view signature) {
  return primitive(name, signature)
      .shape([](ShapeRef shape, DType dtype, Device device) { return TensorMeta{shape.copy(), dtype, {}, device}; })
      .random();
}

template <class T>
std::span<T> elements_of(const Tensor& tensor) {
  return {tensor.data<T>(), static_cast<size_t>(tensor.numel())};
}

const Op uniform_op =
    draw_op("_twister_uniform", PULLBACK_DRAW ", float low, float high")
        .kernel([](const Tensor& out, ShapeRef, DType dtype, Device, Generator* generator, double low, double high) {
          generator->draw_from_twister([&](MersenneTwister& twister) {
            if (dtype == DType::float64) {
              kernels::draw_uniform(twister, low, high, elements_of<double>(out));
            } else {
              kernels::draw_uniform(
                  twister, static_cast<float>(low), static_cast<float>(high), elements_of<float>(out));
            }
          });
        });

const Op normal_op =
    draw_op("_twister_normal", PULLBACK_DRAW ", int order, float mean, float std")
        .kernel([](const Tensor& out, ShapeRef, DType dtype, Device, Generator* generator, NormalOrder order,
                   double mean, double deviation) {
          generator->draw_from_twister([&](MersenneTwister& twister) {
            if (dtype == DType::float64) {
              kernels::draw_normal(twister, order, mean, deviation, elements_of<double>(out));
            } else {
              kernels::draw_normal(twister, order, mean, deviation, elements_of<float>(out));
            }
          });
        });

const Op integers_op =
    draw_op("_twister_integers", PULLBACK_DRAW ", int low, int span, bool wide")
        .kernel([](const Tensor& out, ShapeRef, DType, Device, Generator* generator, int64_t low, uint64_t span,
                   bool is_wide) {
          generator->draw_from_twister([&](MersenneTwister& twister) {
            kernels::draw_integers(twister, low, span, is_wide, elements_of<int64_t>(out));
          });
        });

const Op bernoulli_op =
    draw_op("_twister_bernoulli", PULLBACK_DRAW ", float p")
        .kernel([](const Tensor& out, ShapeRef, DType, Device, Generator* generator, double probability) {
          generator->draw_from_twister([&](MersenneTwister& twister) {
            kernels::draw_bernoulli(twister, probability, elements_of<bool>(out));
          });
        });

// Each row is a permutation, so that `vmap` can add an axis.
const Op permutation_op =
    draw_op("_twister_permutation", PULLBACK_DRAW)
        .kernel([](const Tensor& out, ShapeRef, DType, Device, Generator* generator) {
          generator->draw_from_twister([&](MersenneTwister& twister) {
            const std::span<int64_t> rows = elements_of<int64_t>(out);
            const auto width = static_cast<size_t>(out.size(-1));
            for (size_t first = 0; first < rows.size(); first += width)
              kernels::draw_permutation(twister, rows.subspan(first, width));
          });
        });

template <class... Extra>
Tensor draw(const Op& op, ShapeRef shape, DType dtype, std::optional<Device> device, Generator* generator,
            Extra... extra) {
  const Scoped at_once(thread_state.recorder, nullptr);
  return op(
      shape, dtype, device.value_or(Device::cpu), generator != nullptr ? generator : &default_generator(), extra...);
}

Tensor draw_integers(ShapeRef shape, TensorOptions options, int64_t low, uint64_t span, bool is_wide,
                     Generator* generator) {
  return draw(integers_op, shape, DType::int64, options.device, generator, low, static_cast<int64_t>(span), is_wide)
      .to(options.dtype.value_or(DType::int64));
}

}  // namespace

bool is_twister(const Generator* generator) {
  return (generator != nullptr ? *generator : default_generator()).engine() == RandomEngine::mersenne_twister;
}

Tensor twister_uniform(ShapeRef shape, TensorOptions options, double low, double high, Generator* generator) {
  const DType dtype = options.dtype.value_or(default_dtype());
  Tensor values = draw(uniform_op, shape, compute_dtype(dtype), options.device, generator, low, high).to(dtype);
  if (dtype == compute_dtype(dtype)) return values;
  // Rounding can carry a draw up to the bound that is excluded.
  return where(eq(values, full({}, high, {dtype})), low, values);
}

Tensor twister_normal(ShapeRef shape, TensorOptions options, double mean, double deviation, bool is_contiguous,
                      Generator* generator) {
  const DType dtype = options.dtype.value_or(default_dtype()), compute = compute_dtype(dtype);
  const NormalOrder blocks = dtype == compute ? NormalOrder::blocks_then_skip : NormalOrder::blocks;
  const auto order = static_cast<int64_t>(is_contiguous ? blocks : NormalOrder::pairs);
  return draw(normal_op, shape, compute, options.device, generator, order, mean, deviation).to(dtype);
}

Tensor twister_integers(ShapeRef shape, TensorOptions options, int64_t low, uint64_t span, Generator* generator) {
  return draw_integers(shape, options, low, span, span >= 1 << 28, generator);
}

Tensor twister_whole_range(ShapeRef shape, TensorOptions options, Generator* generator) {
  const DType dtype = options.dtype.value_or(DType::int64);
  const int digits = std::min<int>(traits_of(dtype).digits, 63);
  const uint64_t span = (uint64_t{1} << digits) + (is_floating(dtype) ? 1 : 0);
  return draw_integers(shape, options, 0, span, digits > 32, generator);
}

Tensor twister_bernoulli(ShapeRef shape, Device device, double probability, Generator* generator) {
  return draw(bernoulli_op, shape, DType::boolean, device, generator, probability);
}

Tensor twister_permutation(SymInt count, Device device, Generator* generator) {
  return draw(permutation_op, Shape{count}, DType::int64, device, generator);
}

}  // namespace pullback::detail
