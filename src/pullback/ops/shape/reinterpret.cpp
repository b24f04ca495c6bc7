#include "pullback/ops/shape/reinterpret.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

const Op reinterpret_op = composite<reinterpret>("view", "Tensor input, DType dtype");

void check_within_storage(const Geometry& geometry, DType dtype, size_t bytes) {
  const auto& [shape, strides, offset] = geometry;
  const auto is_negative = [](SymInt number) { return number < 0; };
  check(shape.size() == strides.size() && shape.size() <= kMostAxes && offset >= 0 &&
            std::ranges::none_of(shape, is_negative) && std::ranges::none_of(strides, is_negative),
        "sizes {}, strides {} and offset {} do not describe a tensor", shape, strides, offset);
  check(element_count(shape) == 0 ||
            (offset + memory_span(shape, strides)) * item_size(dtype) <= static_cast<int64_t>(bytes),
        "sizes {}, strides {} and offset {} of {} are out of bounds for a storage of {} bytes", shape, strides, offset,
        dtype, bytes);
}

/// Changes the unit of `geometry` from `before` bytes to `after`.
void rescale(Geometry& geometry, int64_t before, int64_t after) {
  check(!geometry.shape.empty() && (geometry.strides.back() == 1 || geometry.shape.back() <= 1),
        "view: a dtype of another size needs a last axis with stride 1, got sizes {} and strides {}", geometry.shape,
        geometry.strides);
  const auto convert = [&](SymInt& count) {
    const int64_t bytes = (count * before).value();
    check(bytes % after == 0, "view: a size, stride or offset of {} bytes is no multiple of the item size {}", bytes,
          after);
    count = bytes / after;
  };
  for (size_t axis = 0; axis + 1 < geometry.strides.size(); ++axis) convert(geometry.strides[axis]);
  convert(geometry.shape.back());
  convert(geometry.offset);
  geometry.strides.back() = 1;
}

}  // namespace

Tensor detail::over_storage(const Tensor& tensor, DType dtype, Geometry geometry) {
  check<NotImplementedError>(
      !tensor.impl()->wrapper, "a sparse, subclass or transformed tensor has no storage of its own");
  Ref<detail::Storage> storage = tensor.impl()->storage;
  if (tensor.device() == Device::cpu) {
    check_within_storage(geometry, dtype, storage->bytes());
    if (dtype != tensor.dtype()) {
      tensor.data_ptr();  // Runs what is deferred.
      check<ValueError>(reinterpret_cast<uintptr_t>(storage->data()) % item_size(real_dtype(dtype)) == 0,
                        "the memory is not aligned for {}", dtype);
      prepare_write(*storage);
      storage = storage->for_another_dtype();
    }
  }
  return Tensor(make_ref<TensorImpl>(std::move(storage), std::move(geometry), dtype, tensor.device()));
}

Tensor detail::resized(const Tensor& tensor, ShapeRef shape, ShapeRef strides) {
  const SymInt offset = tensor.geometry().offset, span = memory_span(shape, strides);
  if (!tensor.impl()->wrapper && tensor.device() == Device::cpu && span > 0) {
    tensor.data_ptr();  // Runs what is deferred.
    tensor.impl()->storage->grow(((offset + span) * item_size(tensor.dtype())).value());
  }
  return over_storage(tensor, tensor.dtype(), {shape.copy(), strides.copy(), offset});
}

Tensor reinterpret(const Tensor& input, DType dtype) {
  if (dtype == input.dtype()) return input.detach();
  // Files may put elements at any address, and kernels need them aligned.
  const bool aligned = input.device() == Device::meta ||
                       reinterpret_cast<uintptr_t>(input.impl()->storage->data()) % item_size(real_dtype(dtype)) == 0;
  const Tensor source = aligned ? input : input.detach().clone();
  Geometry geometry = source.geometry();
  if (item_size(dtype) != item_size(input.dtype())) rescale(geometry, item_size(input.dtype()), item_size(dtype));
  return detail::over_storage(source, dtype, std::move(geometry));
}

}  // namespace pullback
