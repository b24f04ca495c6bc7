#include "pullback/ops/creation.h"

#include <cmath>
#include <cstring>

#include "pullback/base/parallel.h"
#include "pullback/core/kernel_support.h"
#include "pullback/core/op_builder.h"
#include "pullback/kernels/loops/loop_nest.h"
#include "pullback/ops/arithmetic.h"
#include "pullback/ops/comparison.h"
#include "pullback/ops/copy.h"
#include "pullback/ops/diagonal.h"
#include "pullback/ops/factory.h"
#include "pullback/ops/join.h"
#include "pullback/ops/selection.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

// The model is an argument so that a batched or subclass model gives a result of its own kind.
const Op full_op =
    primitive("_full", "Tensor? model, Shape size, Scalar? value, DType dtype, Device device, MemoryFormat format")
        .shape([](const Tensor& model, ShapeRef shape, std::optional<Scalar>, DType dtype, Device device,
                  MemoryFormat format) {
          const bool alike = model.defined() && model.shape() == shape;
          return TensorMeta{shape.copy(), dtype, alike ? strides_for(model, format) : Shape(), device};
        })
        .kernel([](const Tensor& out, const Tensor&, ShapeRef, std::optional<Scalar> value) {
          if (value) copy_elements(out, *Operand(*value));
        })
        .form(KernelForm::fill)
        .first_is_model()
        .batching(Batching::leading);

const Op empty_strided_op =
    primitive("_empty_strided", "int[] size, int[] stride, DType dtype, Device device")
        .shape([](ShapeRef shape, ShapeRef strides, DType dtype, Device device) {
          check(
              shape.size() == strides.size() && std::ranges::all_of(strides, [](SymInt stride) { return stride >= 0; }),
              "empty_strided: strides {} do not fit shape {}", strides, shape);
          return TensorMeta{shape.copy(), dtype, strides.copy(), device};
        })
        .kernel([](const Tensor&) {});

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

const Op size_op =
    primitive("_size", "int size")
        .shape([] { return TensorMeta{{}, DType::int64}; })
        .kernel([](const Tensor& out, int64_t size) { *out.data<int64_t>() = size; });

Tensor filled(const Tensor& model, ShapeRef shape, std::optional<Scalar> value, TensorOptions options,
              MemoryFormat format = MemoryFormat::contiguous) {
  const DType dtype = options.dtype.value_or(model.defined() ? model.dtype() : default_dtype());
  if (value) check_fits(*value, dtype);
  return full_op(
      model, shape, value, dtype, options.device.value_or(model.defined() ? model.device() : Device::cpu), format);
}

template <int value>
Tensor like_with(const Tensor& model, MaybeDType dtype, MaybeDevice device, std::optional<MemoryFormat> format) {
  return full_like(model, value, {dtype, device}, format.value_or(MemoryFormat::preserve));
}

template <int value>
Tensor new_with(const Tensor& model, ShapeRef shape, MaybeDType dtype, MaybeDevice device) {
  return filled(model, shape, value, {dtype, device});
}

/// `arange` between sizes, which may be symbolic.
Tensor counted(SymInt start, SymInt end, TensorOptions options) {
  check(start <= end, "arange: cannot go from {} to {} in steps of 1", start, end);
  const Tensor numbers = arange(end - start, {.device = options.device});
  return (start.identity() == 0 ? numbers : numbers + start).to(options.dtype.value_or(DType::int64));
}

Tensor logspace(double start, double end, SymInt steps, double base, MaybeDType dtype, MaybeDevice device) {
  const bool whole = dtype && !is_floating(*dtype);
  const Tensor exponents =
      linspace(whole ? std::trunc(start) : start, whole ? std::trunc(end) : end, steps, {DType::float64, device});
  return pow(base, exponents).to(dtype.value_or(default_dtype()));
}

/// `order` lists the axes from the outermost in memory to the innermost.
Tensor empty_permuted(ShapeRef shape, IntList order, MaybeDType dtype, MaybeDevice device) {
  check(order.size() == shape.size() && (order.empty() || std::ranges::min(order) >= 0),
        "empty_permuted: the layout {} does not fit shape {}", ShapeRef(order), shape);
  const Ints axes = wrap_axes(order, std::ssize(shape), "empty_permuted");
  Shape strides(shape.size(), 1);
  for (size_t i = axes.size(); i > 1; --i)
    strides[axes[i - 2]] = strides[axes[i - 1]] * std::max<SymInt>(shape[axes[i - 1]], 1);
  return empty_strided(shape, strides, {dtype, device});
}

constexpr std::string_view kSized = "Shape... size, " PULLBACK_OPTIONS;
constexpr std::string_view kLike = "Tensor input, " PULLBACK_OPTIONS ", MemoryFormat? memory_format=None";
constexpr std::string_view kNew = "Tensor input, Shape... size, " PULLBACK_OPTIONS;

const Op creation_composites[] = {
    composite<with_options<empty>>("empty", kSized),
    composite<with_options<zeros>>("zeros", kSized),
    composite<with_options<ones>>("ones", kSized),
    composite("empty_strided", "int[] size, int[] stride, " PULLBACK_OPTIONS,
              [](ShapeRef shape, ShapeRef strides, MaybeDType t, MaybeDevice d) {
                return empty_strided(shape, strides, {t, d});
              }),
    composite("full", "Shape size, Scalar fill_value, " PULLBACK_OPTIONS,
              [](ShapeRef shape, Scalar value, MaybeDType t, MaybeDevice d) { return full(shape, value, {t, d}); }),
    composite("empty_like", kLike,
              [](const Tensor& model, MaybeDType t, MaybeDevice d, std::optional<MemoryFormat> format) {
                return empty_like(model, {t, d}, format.value_or(MemoryFormat::preserve));
              }),
    composite<like_with<0>>("zeros_like", kLike),
    composite<like_with<1>>("ones_like", kLike),
    composite("full_like", "Tensor input, Scalar fill_value, " PULLBACK_OPTIONS ", MemoryFormat? memory_format=None",
              [](const Tensor& model, Scalar value, MaybeDType t, MaybeDevice d, std::optional<MemoryFormat> format) {
                return full_like(model, value, {t, d}, format.value_or(MemoryFormat::preserve));
              }),
    composite("new_empty", kNew,
              [](const Tensor& model, ShapeRef shape, MaybeDType t, MaybeDevice d) {
                return filled(model, shape, {}, {t, d});
              }),
    composite<new_with<0>>("new_zeros", kNew),
    composite<new_with<1>>("new_ones", kNew),
    composite("new_full", "Tensor input, Shape size, Scalar fill_value, " PULLBACK_OPTIONS,
              [](const Tensor& model, ShapeRef shape, Scalar value, MaybeDType t, MaybeDevice d) {
                return filled(model, shape, value, {t, d});
              }),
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
    composite("linspace", "float start, float end, int steps, " PULLBACK_OPTIONS,
              [](double start, double end, SymInt steps, MaybeDType t, MaybeDevice d) {
                return linspace(start, end, steps, {t, d});
              }),
    composite<logspace>("logspace", "float start, float end, int steps, float base=10.0, " PULLBACK_OPTIONS),
    composite<empty_permuted>("empty_permuted", "int[] size, int[] physical_layout, " PULLBACK_OPTIONS),
    composite("new_empty_strided", "Tensor input, int[] size, int[] stride, " PULLBACK_OPTIONS,
              [](const Tensor& model, ShapeRef shape, ShapeRef strides, MaybeDType t, MaybeDevice d) {
                return empty_strided(shape, strides, {t.value_or(model.dtype()), d.value_or(model.device())});
              }),
    composite("scalar_tensor", "Scalar s, " PULLBACK_OPTIONS,
              [](Scalar value, MaybeDType t, MaybeDevice d) { return filled({}, {}, value, {t, d}); }),
    composite("eye", "int n, int? m=None, " PULLBACK_OPTIONS,
              [](SymInt rows, std::optional<SymInt> columns, MaybeDType t, MaybeDevice d) {
                return eye(rows, columns, {t, d});
              }),
};

}  // namespace

Operand::Operand(SymInt size)
    : number_(size.is_symbolic() ? size_op(size) : *Operand(size.value())), tensor_(&number_) {}

Tensor empty(ShapeRef shape, TensorOptions options) { return filled({}, shape, {}, options); }
Tensor zeros(ShapeRef shape, TensorOptions options) { return filled({}, shape, 0, options); }
Tensor ones(ShapeRef shape, TensorOptions options) { return filled({}, shape, 1, options); }
Tensor zeros_like(const Tensor& model, TensorOptions options) { return full_like(model, 0, options); }
Tensor ones_like(const Tensor& model, TensorOptions options) { return full_like(model, 1, options); }
Tensor new_zeros(const Tensor& model, ShapeRef shape) { return filled(model, shape, 0, {}); }
Tensor expanded_zeros(ShapeRef shape, TensorOptions options) { return zeros({}, options).expand(shape); }

Tensor empty_strided(ShapeRef shape, ShapeRef strides, TensorOptions options) {
  return empty_strided_op(
      shape, strides, options.dtype.value_or(default_dtype()), options.device.value_or(Device::cpu));
}

Tensor full(ShapeRef shape, Scalar value, TensorOptions options) {
  return filled({}, shape, value, {options.dtype.value_or(dtype_for_number(value.dtype())), options.device});
}

Tensor empty_like(const Tensor& model, TensorOptions options, MemoryFormat format) {
  return filled(model, model.shape(), {}, options, format);
}

Tensor full_like(const Tensor& model, Scalar value, TensorOptions options, MemoryFormat format) {
  return filled(model, model.shape(), value, options, format);
}

Tensor arange(SymInt count, TensorOptions options) {
  return iota_op(count, options.device.value_or(Device::cpu)).to(options.dtype.value_or(DType::int64));
}

Tensor arange(Scalar start, Scalar end, Scalar step, TensorOptions options) {
  const bool real = is_floating(promote_types(start.dtype(), promote_types(end.dtype(), step.dtype())));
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

Tensor linspace(double start, double end, SymInt steps, TensorOptions options) {
  check(steps >= 0, "linspace: the number of steps must not be negative, got {}", steps);
  if (options.dtype && !is_floating(*options.dtype)) {
    start = std::trunc(start);
    end = std::trunc(end);
  }
  const Tensor i = arange(steps, {DType::float64, options.device});
  // Rounding where PyTorch does puts a value that lies on a point, such as a histogram's edge, on the same side of it.
  const auto rounded = [narrow = options.dtype.value_or(default_dtype()) == DType::float32](double x) {
    return narrow && std::abs(x) < 0x1p127 ? static_cast<float>(x) : x;
  };
  start = rounded(start);
  end = rounded(end);
  const double step = steps > 1 ? rounded(rounded(end - start) / static_cast<double>(steps.value() - 1)) : 0;
  // Each half is counted from its own end, so both ends are exact.
  const Tensor values = where(lt(i, (steps + 1) / 2), start + i * step, end - (steps - 1 - i) * step);
  return values.to(options.dtype.value_or(default_dtype()));
}

Tensor eye(SymInt rows, std::optional<SymInt> columns, TensorOptions options) {
  const SymInt width = columns.value_or(rows), side = std::min(rows, width);
  check(side >= 0, "eye: the sizes must not be negative, got {} and {}", rows, width);
  const Tensor identity = diag_embed(ones({}, options).expand(side));
  return rows == width ? identity : constant_pad(identity, {0, width - side, 0, rows - side});
}

Tensor copy_of_memory(const void* data, DType dtype, size_t count) {
  Tensor copy = allocate_tensor({static_cast<int64_t>(count)}, {}, dtype, Device::cpu);
  if (count > 0) std::memcpy(copy.data_ptr(), data, count * item_size(dtype));
  return copy;
}

}  // namespace pullback
