#include "pullback/core/tensor_impl.h"

#include "pullback/core/host.h"
#include "pullback/sym/shape_math.h"

namespace pullback::detail {

constinit Host host;

Ref<TensorImpl> GradSlot::find_owner() {
  std::unique_lock lock(owner_mutex, std::try_to_lock);
  if (!lock) host.run_unlocked([&] { lock.lock(); });
  if (owner == nullptr) return remains;
  // An owner that cannot be retained is waiting for this lock at the top of its destructor, so its members are still
  // valid.
  return owner->try_retain() ? Ref<TensorImpl>::adopt(owner) : owner->alias();
}

TensorImpl::TensorImpl(Ref<Storage> storage, Geometry&& geometry, DType dtype, Device device)
    : dtype(dtype),
      device(device),
      contiguous(is_contiguous(geometry.shape, geometry.strides)),
      storage(std::move(storage)),
      geometry(std::move(geometry)),
      numel(element_count(this->geometry.shape)) {}

TensorImpl::~TensorImpl() {
  if (!grad_slot) return;
  {
    const std::scoped_lock lock(grad_slot->owner_mutex);
    grad_slot->owner = nullptr;
    if (is_leaf && wrapper_kind != Wrapper::subclass) grad_slot->remains = alias();
  }
  grad_slot->grad = nullptr;
}

Ref<TensorImpl> TensorImpl::alias() const {
  auto made = make_ref<TensorImpl>(storage, Geometry(geometry), dtype, device);
  made->layout = layout;
  made->wrapper_kind = wrapper_kind;
  made->wrapper = wrapper;
  made->is_number = is_number;
  return made;
}

void TensorImpl::take_elements_of(const TensorImpl& other) {
  dtype = other.dtype;
  device = other.device;
  layout = other.layout;
  wrapper_kind = other.wrapper_kind;
  contiguous = other.contiguous;
  storage = other.storage;
  geometry = other.geometry;
  numel = other.numel;
  wrapper = other.wrapper;
}

void TensorImpl::shared_beyond_twin(bool shared) { host.hold_twin(host_object, shared); }

Geometry geometry_of_parts(Geometry whole) {
  for (SymInt& stride : whole.strides) stride *= 2;
  whole.offset *= 2;
  whole.shape.push_back(2);
  whole.strides.push_back(1);
  return whole;
}

Geometry geometry_of_pairs(Geometry parts) {
  parts.shape.pop_back();
  parts.strides.pop_back();
  for (SymInt& stride : parts.strides) stride = stride / 2;
  parts.offset = parts.offset / 2;
  return parts;
}

}  // namespace pullback::detail
