#include "pullback/core/tensor.h"

#include "pullback/core/dispatch/layers.h"
#include "pullback/core/dispatch/recorder.h"
#include "pullback/core/pager.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using detail::LevelWrapper, detail::as_lifted;

template <class MakeStorage>
Tensor new_tensor(Shape&& shape, Shape&& strides, DType dtype, Device device, const MakeStorage& make_storage) {
  for (const SymInt size : shape) {
    check(size >= 0, "Trying to create tensor with negative dimension {}: {}", size, shape);
  }
  const SymInt span = strides.empty() ? element_count(shape) : memory_span(shape, strides);
  if (strides.empty()) strides = contiguous_strides(shape);
  auto storage = device == Device::meta ? make_ref<detail::Storage>() : make_storage((span * item_size(dtype)).value());
  Geometry geometry{std::move(shape), std::move(strides), 0};
  return Tensor(make_ref<detail::TensorImpl>(std::move(storage), std::move(geometry), dtype, device));
}

}  // namespace

void Tensor::refuse_undefined() {
  fail("the tensor is undefined: it was never assigned, or is a gradient that no backward pass has made");
}

void* Tensor::unusual_data_ptr() const {
  check<NotImplementedError>(device() == Device::cpu || impl_->wrapper, "Cannot copy out of meta tensor; no data!");
  if (!impl_->wrapper) {
    const detail::Storage& storage = *impl_->storage;
    if (storage.is_evicted()) storage.pager().refresh_for_pointer();
    if (detail::Recorder* recorder = detail::thread_state.recorder) recorder->flush_uses_of(storage);
    detail::flush_other_threads(storage, detail::Use::read);
    storage.check_materialized();
    return storage.data() + geometry().offset.value() * item_size(dtype());
  }
  const LevelWrapper* lifted = as_lifted(*this);
  check(lifted != nullptr, "cannot access the data pointer of a tensor subclass or sparse tensor that has no storage");
  check(!lifted->level->is_batching(), "cannot access the data of a tensor inside vmap: it stands for a whole batch");
  return lifted->value.data_ptr();
}

Operand::Operand(Scalar number)
    : number_(detail::allocate_tensor({}, {}, number.dtype(), Device::cpu)), tensor_(&number_) {
  number_.impl()->is_number = true;
  switch (number.dtype()) {
    case DType::boolean: *number_.data<bool>() = number.to<bool>(); break;
    case DType::int64: *number_.data<int64_t>() = number.to<int64_t>(); break;
    case DType::uint64: *number_.data<uint64_t>() = number.to<uint64_t>(); break;
    case DType::complex128: *number_.data<std::complex<double>>() = number.to<std::complex<double>>(); break;
    default: *number_.data<double>() = number.to<double>();
  }
}

Tensor from_memory(void* data, DType dtype, ShapeRef shape, ShapeRef strides, std::shared_ptr<void> owner) {
  Geometry geometry{shape.copy(), strides.empty() ? contiguous_strides(shape) : strides.copy(), 0};
  check<ValueError>(
      geometry.strides.size() == shape.size(), "from_memory: strides {} do not fit shape {}", strides, shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    check<ValueError>(
        shape[axis] >= 0 && geometry.strides[axis] >= 0,
        "negative sizes and strides are not supported, got {} and {}; copy the array first", shape, strides);
  }
  check<ValueError>(
      reinterpret_cast<uintptr_t>(data) % item_size(real_dtype(dtype)) == 0, "the memory is not aligned for {}", dtype);
  if (owner == nullptr) owner = std::make_shared<char>();
  const SymInt bytes = memory_span(shape, geometry.strides) * item_size(dtype);
  auto storage = make_ref<detail::Storage>(data, bytes.value(), std::move(owner));
  return Tensor(make_ref<detail::TensorImpl>(std::move(storage), std::move(geometry), dtype, Device::cpu));
}

namespace detail {

Tensor allocate_tensor(Shape shape, Shape strides, DType dtype, Device device) {
  return new_tensor(
      std::move(shape), std::move(strides), dtype, device, [](size_t bytes) { return make_ref<Storage>(bytes); });
}

Tensor lazy_tensor(Shape shape, Shape strides, DType dtype) {
  return new_tensor(std::move(shape), std::move(strides), dtype, Device::cpu, Storage::lazy);
}

std::optional<Scalar> number_in(const Tensor& tensor) {
  if (!tensor.impl()->is_number) return std::nullopt;
  switch (tensor.dtype()) {
    case DType::boolean: return *tensor.data<bool>();
    case DType::int64: return *tensor.data<int64_t>();
    case DType::uint64: return *tensor.data<uint64_t>();
    case DType::complex128: return *tensor.data<std::complex<double>>();
    default: return *tensor.data<double>();
  }
}

bool is_exclusive(const Tensor& tensor) {
  const TensorImpl& impl = *tensor.impl();
  // A view holds two references to its base: `base` and `tangent_base`.
  const bool alone =
      impl.use_count() == 1 && (!impl.base || (impl.base == impl.tangent_base && impl.base->use_count() == 2));
  // The recorder of a lazy tensor also holds its storage. That reference is harmless, because the recorder keeps reads
  // and writes in order. Another thread may make the recorder drop it at any time, so the count is read first.
  const uint32_t count = impl.storage->use_count();
  const uint32_t holders = (impl.base ? 2 : 1) + (impl.storage->capture().producer != nullptr ? 1 : 0);
  return alone && !impl.wrapper && !impl.storage->is_borrowed() && impl.storage->read_only() == nullptr &&
         count == holders;
}

}  // namespace detail
}  // namespace pullback
