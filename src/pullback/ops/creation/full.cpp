#include "pullback/ops/creation/full.h"

#include <cstring>

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/copy.h"
#include "pullback/ops/creation/factory_options.h"
#include "pullback/ops/shape/diagonal.h"
#include "pullback/ops/shape/pad.h"
#include "pullback/ops/support/dtypes.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

// The prototype is an argument so that a batched or subclass prototype gives a result of its own kind.
const Op full_op =
    primitive("_full", "Tensor? prototype, Shape size, Scalar? value, DType dtype, Device device, MemoryFormat format")
        .takes_complex()
        .shape([](const Tensor& prototype, ShapeRef shape, std::optional<Scalar>, DType dtype, Device device,
                  MemoryFormat format) {
          const bool alike = prototype.defined() && prototype.shape() == shape;
          return TensorMeta{shape.copy(), dtype, alike ? strides_for(prototype, format) : Shape(), device};
        })
        .kernel([](const Tensor& out, const Tensor&, ShapeRef, std::optional<Scalar> value) {
          if (value) copy_elements(out, *Operand(*value));
        })
        .form(KernelForm::fill)
        .first_is_prototype()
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

const Op size_op =
    primitive("_size", "int size")
        .shape([] { return TensorMeta{{}, DType::int64}; })
        .kernel([](const Tensor& out, int64_t size) { *out.data<int64_t>() = size; });

Tensor filled(const Tensor& prototype, ShapeRef shape, std::optional<Scalar> value, TensorOptions options,
              MemoryFormat format = MemoryFormat::contiguous) {
  const DType dtype = options.dtype.value_or(prototype.defined() ? prototype.dtype() : default_dtype());
  if (value) check_fits(*value, dtype);
  const Device device = options.device.value_or(prototype.defined() ? prototype.device() : Device::cpu);
  // A primitive takes a complex number only as a tensor.
  if (value && is_complex(value->dtype())) return copy(full_op(prototype, shape, Arg(), dtype, device, format), *value);
  return full_op(prototype, shape, value, dtype, device, format);
}

template <bool value>
Tensor like_with(const Tensor& prototype, MaybeDType dtype, MaybeDevice device, std::optional<MemoryFormat> format) {
  return full_like(prototype, value, {dtype, device}, format.value_or(MemoryFormat::preserve));
}

template <auto factory>
Tensor new_with(const Tensor& prototype, ShapeRef shape, MaybeDType dtype, MaybeDevice device) {
  return factory(prototype, shape, {dtype, device});
}

constexpr std::string_view kSized = "Shape... size, " PULLBACK_OPTIONS;
constexpr std::string_view kLike = "Tensor input, " PULLBACK_OPTIONS ", MemoryFormat? memory_format=None";
constexpr std::string_view kNew = "Tensor input, Shape... size, " PULLBACK_OPTIONS;

const Op full_composites[] = {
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
              [](const Tensor& prototype, MaybeDType t, MaybeDevice d, std::optional<MemoryFormat> format) {
                return empty_like(prototype, {t, d}, format.value_or(MemoryFormat::preserve));
              }),
    composite<like_with<false>>("zeros_like", kLike),
    composite<like_with<true>>("ones_like", kLike),
    composite(
        "full_like", "Tensor input, Scalar fill_value, " PULLBACK_OPTIONS ", MemoryFormat? memory_format=None",
        [](const Tensor& prototype, Scalar value, MaybeDType t, MaybeDevice d, std::optional<MemoryFormat> format) {
          return full_like(prototype, value, {t, d}, format.value_or(MemoryFormat::preserve));
        }),
    composite<new_with<new_empty>>("new_empty", kNew),
    composite<new_with<new_zeros>>("new_zeros", kNew),
    composite<new_with<new_ones>>("new_ones", kNew),
    composite("new_full", "Tensor input, Shape size, Scalar fill_value, " PULLBACK_OPTIONS,
              [](const Tensor& prototype, ShapeRef shape, Scalar value, MaybeDType t, MaybeDevice d) {
                return new_full(prototype, shape, value, {t, d});
              }),
    composite("empty_permuted", "int[] size, int[] physical_layout, " PULLBACK_OPTIONS,
              [](ShapeRef shape, IntList order, MaybeDType t, MaybeDevice d) {
                return empty_permuted(shape, order, {t, d});
              }),
    composite("new_empty_strided", "Tensor input, int[] size, int[] stride, " PULLBACK_OPTIONS,
              [](const Tensor& prototype, ShapeRef shape, ShapeRef strides, MaybeDType t, MaybeDevice d) {
                return new_empty_strided(prototype, shape, strides, {t, d});
              }),
    composite("scalar_tensor", "Scalar s, " PULLBACK_OPTIONS,
              [](Scalar value, MaybeDType t, MaybeDevice d) { return scalar_tensor(value, {t, d}); }),
    composite("eye", "int n, int? m=None, " PULLBACK_OPTIONS,
              [](SymInt rows, std::optional<SymInt> columns, MaybeDType t, MaybeDevice d) {
                return eye(rows, columns, {t, d});
              }),
};

}  // namespace

Operand::Operand(SymInt size)
    : number_(size.is_symbolic() ? size_op(size) : *Operand(size.value())), tensor_(&number_) {}

Tensor empty(ShapeRef shape, TensorOptions options) { return filled({}, shape, {}, options); }
Tensor zeros(ShapeRef shape, TensorOptions options) { return filled({}, shape, false, options); }
Tensor ones(ShapeRef shape, TensorOptions options) { return filled({}, shape, true, options); }
Tensor zeros_like(const Tensor& prototype, TensorOptions options) { return full_like(prototype, false, options); }
Tensor ones_like(const Tensor& prototype, TensorOptions options) { return full_like(prototype, true, options); }
Tensor expanded_zeros(ShapeRef shape, TensorOptions options) { return zeros({}, options).expand(shape); }

Tensor empty_strided(ShapeRef shape, ShapeRef strides, TensorOptions options) {
  return empty_strided_op(
      shape, strides, options.dtype.value_or(default_dtype()), options.device.value_or(Device::cpu));
}

Tensor full(ShapeRef shape, Scalar value, TensorOptions options) {
  return filled({}, shape, value, {options.dtype.value_or(dtype_for_number(value.dtype())), options.device});
}

Tensor empty_like(const Tensor& prototype, TensorOptions options, MemoryFormat format) {
  return filled(prototype, prototype.shape(), {}, options, format);
}

Tensor full_like(const Tensor& prototype, Scalar value, TensorOptions options, MemoryFormat format) {
  return filled(prototype, prototype.shape(), value, options, format);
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

Tensor new_zeros(const Tensor& prototype, ShapeRef shape, TensorOptions options) {
  return filled(prototype, shape, false, options);
}

Tensor new_ones(const Tensor& prototype, ShapeRef shape, TensorOptions options) {
  return filled(prototype, shape, true, options);
}

Tensor new_empty(const Tensor& prototype, ShapeRef shape, TensorOptions options) {
  return filled(prototype, shape, {}, options);
}

Tensor new_full(const Tensor& prototype, ShapeRef shape, Scalar value, TensorOptions options) {
  return filled(prototype, shape, value, options);
}

Tensor new_empty_strided(const Tensor& prototype, ShapeRef shape, ShapeRef strides, TensorOptions options) {
  return empty_strided(
      shape, strides, {options.dtype.value_or(prototype.dtype()), options.device.value_or(prototype.device())});
}

Tensor scalar_tensor(Scalar value, TensorOptions options) { return filled({}, {}, value, options); }

Tensor empty_permuted(ShapeRef shape, IntList order, TensorOptions options) {
  check(order.size() == shape.size() && (order.empty() || std::ranges::min(order) >= 0),
        "empty_permuted: the layout {} does not fit shape {}", ShapeRef(order), shape);
  const Ints axes = wrap_axes(order, std::ssize(shape), "empty_permuted");
  Shape strides(shape.size(), 1);
  for (size_t i = axes.size(); i > 1; --i)
    strides[axes[i - 2]] = strides[axes[i - 1]] * std::max<SymInt>(shape[axes[i - 1]], 1);
  return empty_strided(shape, strides, options);
}

}  // namespace pullback
