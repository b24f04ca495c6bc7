// The life of a tensor's Python object. While C++ also holds the tensor, it holds a reference to that object.
#include "bindings/core/tensor_type.h"

#include <structmember.h>

#include "bindings/autograd/node_objects.h"
#include "bindings/casters.h"
#include "pullback/distributed/dtensor/dtensor.h"

namespace pullback::python {
namespace {

TensorObject& object_of(PyObject* self) { return *reinterpret_cast<TensorObject*>(self); }

/// The tensor's node, if nothing but this object keeps it alive. Only then may this object report the node's Python
/// references to the cycle collector.
autograd::Node* owned_node(const TensorObject& object) {
  const pullback::detail::TensorImpl* impl = object.tensor.impl();
  if (impl == nullptr || impl->use_count() > 1 || !impl->history.node) return nullptr;
  return impl->history.node->use_count() == 1 ? impl->history.node.get() : nullptr;
}

int traverse_tensor(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(object_of(self).dict);
  const autograd::Node* node = owned_node(object_of(self));
  return node != nullptr ? traverse_node(*node, visit, arg) : 0;
}

int clear_tensor(PyObject* self) {
  TensorObject& object = object_of(self);
  Py_CLEAR(object.dict);
  if (owned_node(object) != nullptr) {
    pullback::detail::TensorImpl& impl = *object.tensor.impl();
    impl.requires_grad = impl.retains_grad = false;
    std::exchange(impl.history, {});
  }
  return 0;
}

void deallocate_tensor(PyObject* self) {
  TensorObject& object = object_of(self);
  PyObject_GC_UnTrack(self);
  object.tensor.impl()->detach_twin();
  object.tensor.impl()->host_object = nullptr;
  if (object.weak_references != nullptr) PyObject_ClearWeakRefs(self);
  Py_CLEAR(object.dict);
  std::destroy_at(&object.tensor);
  PyTypeObject* type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
}

Py_hash_t hash_tensor(PyObject* self) { return static_cast<Py_hash_t>(reinterpret_cast<uintptr_t>(self) >> 4); }

std::array<PyMemberDef, 3> tensor_members = {{
    {"__dictoffset__", T_PYSSIZET, offsetof(TensorObject, dict), READONLY},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(TensorObject, weak_references), READONLY},
    {},
}};

}  // namespace

nb::object wrap(Tensor tensor, PyTypeObject* type) {
  if (!tensor.defined()) return nb::none();
  pullback::detail::TensorImpl& impl = *tensor.impl();
  if (impl.host_object != nullptr) return nb::borrow(static_cast<PyObject*>(impl.host_object));
  if (impl.wrapper && distributed::is_dtensor(tensor)) type = registered.dtensor;
  nb::object object = checked(type->tp_alloc(type, 0));
  std::construct_at(&object_of(object.ptr()).tensor, std::move(tensor));
  impl.host_object = object.ptr();
  if (impl.attach_twin()) object.inc_ref();
  return object;
}

void bind_tensor(nb::module_& module) {
  TypeSlots slots{{Py_tp_members, tensor_members.data()}};
  add_slot(slots, Py_tp_dealloc, deallocate_tensor);
  add_slot(slots, Py_tp_traverse, traverse_tensor);
  add_slot(slots, Py_tp_clear, clear_tensor);
  add_slot(slots, Py_tp_hash, hash_tensor);
  add_operator_slots(slots);
  add_subscript_slots(slots);
  add_property_slots(slots);
  slots.emplace_back();
  constexpr auto kFlags =
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION;
  PyType_Spec spec{"pullback._C.TensorBase", sizeof(TensorObject), 0, kFlags, slots.data()};
  const nb::handle type = checked(PyType_FromSpec(&spec)).release();
  registered.tensor = registered.tensor_base = reinterpret_cast<PyTypeObject*>(type.ptr());
  add_methods(type);
  module.attr("TensorBase") = type;
}

}  // namespace pullback::python
