#include "pullback/ops/creation/copy.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/ops/creation/factory_options.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/support/channels_last.h"
#include "pullback/ops/support/dtypes.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

void check_has_data(const Tensor& source, Device destination) {
  check<NotImplementedError>(
      source.device() == Device::cpu || destination == Device::meta, "Cannot copy out of meta tensor; no data!");
}

const Op to_copy_op =
    primitive("_to_copy", "Tensor input, DType dtype, Device device, MemoryFormat memory_format")
        .takes_complex()
        .shape([](const Tensor& input, DType dtype, Device device, MemoryFormat format) {
          check_has_data(input, device);
          return TensorMeta{input.shape().copy(), dtype, strides_for(input, format), device};
        })
        .kernel([](const Tensor& out, const Tensor& input) { copy_elements(out, input); })
        .form(KernelForm::convert)
        .pullback(0, reads(), [](auto& c) { return c.grad(); })
        .forward(Forward::linear)
        .batching([](const BatchedCall& b) {
          const Args args = b.call.args;
          const auto format = args[3].as<MemoryFormat>();
          if (format == MemoryFormat::preserve || format == MemoryFormat::contiguous) return dispatch(b.call);
          const Tensor channels_last = movedim(b.call.input(0), 2, -1);
          return Tensors{movedim(to_copy_op(channels_last, args[1], args[2], MemoryFormat::contiguous), -1, 2)};
        });

const Op copy_op =
    primitive("copy", "Tensor input, Operand src, bool non_blocking=False")
        .takes_complex()
        .shape([](const Tensor& input, const Tensor& source) {
          check(broadcasts_to(source.shape(), input.shape()),
                "copy_: a source of shape {} does not broadcast to the size {}", source.shape(), input.shape());
          check_has_data(source, input.device());
          if (const std::optional<Scalar> number = number_in(source)) check_fits(*number, input.dtype());
          return TensorMeta{
              input.shape().copy(), input.dtype(), strides_for(input, MemoryFormat::preserve), input.device()};
        })
        .kernel([](const Tensor& out, const Tensor&, const Tensor& source) { copy_elements(out, source); })
        .form(KernelForm::convert)
        .first_is_prototype()
        .pullback(0, reads(), [](auto& c) { return expanded_zeros(c.shape(0), c.grad().options()); })
        .pullback(1, reads(), [](auto& c) { return c.grad(); })
        .forward(Forward::linear)
        .batching([](const BatchedCall& b) {
          Tensor source = b.call.input(1);
          while (source.dim() < b.call.input(0).dim()) source = source.unsqueeze(1);
          return dispatch(b.call.with({b.call.input(0), source, false}));
        })
        .in_place();

// Reading a value is an op so that modes and subclasses can answer it. Its result is a number.
const Op item_op =
    primitive("_local_scalar_dense", "Tensor input")
        .takes_complex()
        .shape([](const Tensor& input) {
          check(input.sym_numel() == 1, "a Tensor with {} elements cannot be converted to Scalar", input.sym_numel());
          check(input.device() == Device::cpu, "item() cannot be called on meta tensors");
          DType widest =
              input.is_inexact() ? promote_types(input.dtype(), DType::float64) : compute_dtype(input.dtype());
          if (input.dtype() == DType::boolean) widest = DType::boolean;
          return TensorMeta{.dtype = widest, .is_number = true};
        })
        .kernel([](const Tensor& out, const Tensor& input) { copy_elements(out, input); })
        .batching([](const BatchedCall&) -> Tensors {
          fail(
              "vmap: a batched tensor has no single value, so item() and data-dependent control flow cannot be used on "
              "it");
        });

/// A view with one element along each expanded axis, which can be written to.
Tensor without_repeats(Tensor tensor) {
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    if (tensor.geometry().strides[axis] == 0 && tensor.shape(axis) > 1) tensor = tensor.narrow(axis, 0, 1);
  }
  return tensor;
}

const Op copy_composites[] = {
    composite("clone", "Tensor input, *, MemoryFormat? memory_format=None",
              [](const Tensor& input, std::optional<MemoryFormat> format) {
                return clone(input, format.value_or(MemoryFormat::preserve));
              }),
    composite("contiguous", "Tensor input, MemoryFormat? memory_format=None",
              [](const Tensor& input, std::optional<MemoryFormat> format) {
                return contiguous(input, format.value_or(MemoryFormat::contiguous));
              }),
    composite("_to",
              "Tensor input, DType? dtype=None, Device? device=None, MemoryFormat? memory_format=None, bool copy=False",
              [](const Tensor& input, MaybeDType dtype, MaybeDevice device, std::optional<MemoryFormat> format,
                 bool copy) { return to(input, {dtype, device}, format.value_or(MemoryFormat::preserve), copy); }),
    composite<type_as>("type_as", "Tensor input, Tensor other"),
    composite("fill_", "Tensor input, Operand value",
              [](const Tensor& input, const Tensor& value) { return input.fill_(value); }),
    composite<fill>("fill", "Tensor input, Operand value"),
    composite("zero_", "Tensor input", [](const Tensor& input) { return input.zero_(); }),
};

}  // namespace

const Op& detail::copy_primitive() { return copy_op; }

Tensor detail::as_element_of(const Tensor& target, const Tensor& value) {
  if (const std::optional<Scalar> number = number_in(value)) check_fits(*number, target.dtype());
  check(!value.is_complex() || target.is_complex() || value.impl()->is_number,
        "a value of {} cannot be converted to type {} without overflow", value.dtype(), target.dtype());
  return to(value, target.options());
}

Shape detail::strides_for(const Tensor& prototype, MemoryFormat format) {
  if (format == MemoryFormat::contiguous || (format == MemoryFormat::preserve && prototype.is_contiguous()))
    return contiguous_strides(prototype.shape());
  if (format == MemoryFormat::preserve) return dense_strides_like(prototype.shape(), prototype.geometry().strides);
  const int64_t rank = format == MemoryFormat::channels_last ? 4 : 5;
  check(prototype.dim() == rank, "required rank {} tensor to use this channels_last format, got shape {}", rank,
        prototype.shape());
  return spatial_strides(prototype.shape(), true);
}

bool is_contiguous(const Tensor& input, MemoryFormat format) {
  if (format == MemoryFormat::contiguous || format == MemoryFormat::preserve) return input.is_contiguous();
  return input.dim() == (format == MemoryFormat::channels_last ? 4 : 5) && is_dense_with_channels_last(input);
}

Tensor clone(const Tensor& input, MemoryFormat format) { return to(input, {}, format, true); }
Tensor contiguous(const Tensor& input, MemoryFormat format) {
  return is_contiguous(input, format) ? input : clone(input, format);
}

Tensor copy(const Tensor& prototype, const Operand& source) { return copy_op(prototype, source, false); }

Tensor to(const Tensor& input, TensorOptions options, MemoryFormat format, bool copy) {
  const DType dtype = options.dtype.value_or(input.dtype());
  const Device device = options.device.value_or(input.device());
  const bool same = dtype == input.dtype() && device == input.device() &&
                    (format == MemoryFormat::preserve || is_contiguous(input, format));
  return same && !copy ? input : to_copy_op(input, dtype, device, format);
}

Scalar Tensor::item() const { return *number_in(item_op(*this)); }
Tensor Tensor::clone() const { return pullback::clone(*this); }
Tensor Tensor::contiguous() const { return pullback::contiguous(*this); }
Tensor Tensor::to(DType dtype) const { return pullback::to(*this, {.dtype = dtype}); }
Tensor Tensor::to(Device device) const { return pullback::to(*this, {.device = device}); }
const Tensor& Tensor::copy_(const Operand& source) const { return copy_op.in_place(*this, source, false); }
const Tensor& Tensor::fill_(const Operand& value) const {
  check(value->dim() == 0, "fill_: the value must have no dimensions, got shape {}", value->shape());
  without_repeats(*this).copy_(value);
  return *this;
}

const Tensor& Tensor::zero_() const { return fill_(0); }

Tensor fill(const Tensor& prototype, const Operand& value) {
  check(value->dim() == 0, "fill: the value must have no dimensions, got shape {}", value->shape());
  return copy(prototype, value);
}

Tensor type_as(const Tensor& input, const Tensor& other) { return to(input, other.options()); }

}  // namespace pullback
