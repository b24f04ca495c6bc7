// Reading the parameters, buffers and children of an `nn.Module` as its attributes.
//
// They lie in three dictionaries of the module, where its `__getattr__` finds them. Python reaches `__getattr__` only
// by raising and catching an AttributeError, which takes longer than a small op. The look-up here gives the same
// results without that.
#include <array>

#include "bindings/python.h"

namespace pullback::python {
namespace {

std::array<PyObject*, 3> member_registry_names;

PyObject* get_module_attribute(PyObject* module, PyObject* name) {
  PyObject* found = _PyObject_GenericGetAttrWithDict(module, name, nullptr, /*suppress=*/1);
  if (found != nullptr || PyErr_Occurred() != nullptr) return found;
  const nb::object attributes = nb::steal(PyObject_GenericGetDict(module, nullptr));
  if (!attributes) return nullptr;
  for (PyObject* registry_name : member_registry_names) {
    PyObject* registry = PyDict_GetItemWithError(attributes.ptr(), registry_name);
    if (registry == nullptr || PyDict_CheckExact(registry) == 0) break;
    if (PyObject* member = PyDict_GetItemWithError(registry, name)) return Py_NewRef(member);
  }
  if (PyErr_Occurred() != nullptr) return nullptr;
  return PyObject_CallMethod(module, "__getattr__", "O", name);
}

}  // namespace

void bind_module_members(nb::module_& module) {
  member_registry_names = {PyUnicode_InternFromString("_parameters"), PyUnicode_InternFromString("_buffers"),
                           PyUnicode_InternFromString("_modules")};
  // For a class that keeps `Module`'s own `__getattr__` and `__getattribute__`. Python computes the slot afresh for
  // each subclass, and whenever a program assigns either method to a class, so an override is never bypassed.
  module.def("_look_up_members_directly", [](const nb::type_object& type) {
    auto* native = reinterpret_cast<PyTypeObject*>(type.ptr());
    native->tp_getattro = get_module_attribute;
    PyType_Modified(native);
  });
}

}  // namespace pullback::python
