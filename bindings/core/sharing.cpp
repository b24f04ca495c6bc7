// Shares a tensor's memory with other code, through its storage or through DLPack (https://dmlc.github.io/dlpack).
#include "bindings/casters.h"
#include "bindings/core/release.h"
#include "pullback/autograd/history.h"
#include "pullback/ops/shape/reinterpret.h"

namespace pullback::python {
namespace {

using pullback::detail::ExternalRef;

// DLPack's structures, field for field.
struct ElementType {
  uint8_t code, bits;
  uint16_t lanes;
  bool operator==(const ElementType&) const = default;
};

struct Description {
  void* data;
  int32_t device_type, device_id, ndim;
  ElementType type;
  int64_t *shape, *strides;
  uint64_t byte_offset;
};

struct Unversioned {
  static constexpr const char* kName = "dltensor";
  static constexpr const char* kUsedName = "used_dltensor";
  Description tensor;
  void* context;
  void (*deleter)(Unversioned*);
};

struct Versioned {
  static constexpr const char* kName = "dltensor_versioned";
  static constexpr const char* kUsedName = "used_dltensor_versioned";
  uint32_t major = 1, minor = 0;
  void* context;
  void (*deleter)(Versioned*);
  uint64_t flags;
  Description tensor;
};

constexpr int32_t kCpuDevice = 1;

ElementType element_type(DType dtype) {
  constexpr uint8_t kInt = 0, kUInt = 1, kFloat = 2, kBfloat = 4, kComplex = 5, kBool = 6;
  uint8_t code = is_signed(dtype) ? kInt : kUInt;
  if (is_floating(dtype)) code = dtype == DType::bfloat16 ? kBfloat : kFloat;
  if (is_complex(dtype)) code = kComplex;
  if (dtype == DType::boolean) code = kBool;
  return {code, static_cast<uint8_t>(8 * item_size(dtype)), 1};
}

template <class Managed>
struct Export {
  explicit Export(const Tensor& tensor)
      : external_ref(tensor),
        shape(tensor.sizes().begin(), tensor.sizes().end()),
        strides(tensor.strides().begin(), tensor.strides().end()) {}

  ExternalRef external_ref;
  std::vector<int64_t> shape, strides;
  Managed managed{};
};

template <class Managed>
nb::object to_capsule(const Tensor& tensor) {
  void* data = tensor.data_ptr();
  auto held = std::make_unique<Export<Managed>>(tensor);
  Managed& managed = held->managed;
  managed.tensor = {
      data,
      kCpuDevice,
      0,
      static_cast<int32_t>(tensor.dim()),
      element_type(tensor.dtype()),
      held->shape.data(),
      held->strides.data(),
      0};
  managed.deleter = [](Managed* self) { delete static_cast<Export<Managed>*>(self->context); };
  // A consumer renames the capsule, and then calls the deleter itself.
  nb::object capsule = checked(PyCapsule_New(&managed, Managed::kName, [](PyObject* self) {
    if (PyCapsule_IsValid(self, Managed::kName) == 0) return;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(self, Managed::kName));
    unused->deleter(unused);
  }));
  managed.context = held.release();
  return capsule;
}

template <class Managed>
Tensor from_capsule(nb::handle capsule) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::kName));
  if constexpr (std::is_same_v<Managed, Versioned>) {
    check(managed->major == 1, "from_dlpack: version {} of DLPack is not supported", managed->major);
  }
  const Description& given = managed->tensor;
  check(given.device_type == kCpuDevice, "from_dlpack: Pullback runs on the CPU, and the array is elsewhere");
  const auto* dtype = std::ranges::find(kAllDTypes, given.type, element_type);
  check<TypeError>(dtype != kAllDTypes.end(), "from_dlpack: Pullback has no dtype of code {} with {} bits",
                   int{given.type.code}, int{given.type.bits});
  PyCapsule_SetName(capsule.ptr(), Managed::kUsedName);
  const std::shared_ptr<Managed> owner(managed, [](Managed* held) {
    if (held->deleter != nullptr) release_with_gil([&] { held->deleter(held); });
  });
  const auto rank = static_cast<size_t>(given.ndim);
  return from_memory(static_cast<std::byte*>(given.data) + given.byte_offset, *dtype, IntList(given.shape, rank),
                     IntList(given.strides, given.strides != nullptr ? rank : 0), owner);
}

Tensor from_dlpack(nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), Versioned::kName) != 0) return from_capsule<Versioned>(capsule);
  check(PyCapsule_IsValid(capsule.ptr(), Unversioned::kName) != 0,
        "from_dlpack: expected an array or a DLPack capsule that has not been used yet, got {}", class_name(capsule));
  return from_capsule<Unversioned>(capsule);
}

/// Moves the storage of `tensor` to that of `memory`.
void move_storage(const Tensor& tensor, const Tensor& memory) {
  pullback::detail::Storage& storage = *tensor.impl()->storage;
  check(memory.impl()->storage->bytes() == storage.bytes(), "the storages differ in size");
  tensor.data_ptr();  // Runs what is deferred.
  pullback::detail::prepare_write(storage);
  storage.move_to(memory.data_ptr(), std::make_shared<ExternalRef>(memory));
}

}  // namespace

void bind_sharing(nb::module_& module) {
  nb::class_<ExternalRef>(module, "_ExternalRef").def(nb::init<const Tensor&>());
  module.def(
      "_has_memory", [](const Tensor& tensor) { return !tensor.impl()->wrapper && tensor.device() == Device::cpu; });
  module.def("_storage_bytes", [](const Tensor& tensor) {
    check<NotImplementedError>(
        !tensor.impl()->wrapper, "a sparse, subclass or transformed tensor has no storage of its own");
    return tensor.impl()->storage->bytes();
  });
  module.def("_over_storage", [](const Tensor& tensor, DType dtype, const std::vector<int64_t>& shape,
                                 const std::vector<int64_t>& strides, int64_t offset) {
    return pullback::detail::over_storage(tensor, dtype, {ShapeRef(shape).copy(), ShapeRef(strides).copy(), offset});
  });
  module.def(
      "_resize", [](const Tensor& tensor, const std::vector<int64_t>& shape, const std::vector<int64_t>& strides) {
        autograd::detail::become_view(tensor, pullback::detail::resized(tensor, shape, strides));
      });
  module.def("_make_read_only", [](const Tensor& tensor) {
    tensor.impl()->storage->make_read_only("a tensor whose buffer is read-only or misaligned. Write to a clone()");
    return tensor;
  });
  module.def("_move_storage", move_storage);
  module.def("_to_dlpack", [](const Tensor& tensor, bool versioned) {
    return versioned ? to_capsule<Versioned>(tensor) : to_capsule<Unversioned>(tensor);
  });
  module.def("_from_dlpack", from_dlpack);
}

}  // namespace pullback::python
