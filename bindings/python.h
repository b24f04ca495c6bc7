// What all the bindings share: the Python objects that the package registers, and conversions to and from them.
//
// `bindings/` makes the extension module `pullback._C`, and mirrors the folders of `src/pullback/`. It only converts
// values and calls the library; the package in `python/` gives the results PyTorch's spelling. Every op call passes
// through the `Tensor` type (`core/`) and an op's callable (`ops/`), so those two are written on the CPython API for
// speed. The rest uses nanobind. No op is bound by hand: `ops/callable.cpp` makes a function and a method from the
// signature of each.
#pragma once

#include <nanobind/nanobind.h>

#include <array>

#include "pullback/core/tensor.h"

namespace pullback::python {

namespace nb = nanobind;

/// Classes and constants that are written in Python. They are registered once, and never freed.
struct Registered {
  PyTypeObject* tensor_base = nullptr;
  PyTypeObject* tensor = nullptr;
  PyTypeObject* dtensor = nullptr;  ///< Null until a program imports it.
  nb::handle size;
  nb::handle device;
  std::array<nb::handle, kAllDTypes.size()> dtypes;
  std::array<nb::handle, 2> devices;
  std::array<nb::handle, 3> layouts;
  std::array<nb::handle, 4> formats;
  nb::handle overrides;  ///< The module that dispatches `__torch_function__`.
  nb::handle dispatch;   ///< The module that dispatches `__torch_dispatch__`.
};

extern Registered registered;

/// How often Python code on this thread has read a tensor's `requires_grad`. A custom function whose `forward` does
/// may choose what it saves by it.
inline constinit thread_local uint64_t requires_grad_reads = 0;

struct TensorObject {
  PyObject ob_base;
  Tensor tensor;
  PyObject* dict;
  PyObject* weak_references;
};

inline bool is_tensor(nb::handle object) {
  return Py_TYPE(object.ptr()) == registered.tensor || PyObject_TypeCheck(object.ptr(), registered.tensor_base) != 0;
}
inline const Tensor& tensor_in(nb::handle object) { return reinterpret_cast<TensorObject*>(object.ptr())->tensor; }

/// The tensor's one Python object, made as a `type` if it has none yet. None for an undefined tensor.
nb::object wrap(Tensor tensor, PyTypeObject* type = registered.tensor);

nb::object to_python(Scalar value);
/// An int, or a SymInt.
nb::object size_to_python(SymInt size);
nb::object to_size(ShapeRef shape);
nb::tuple to_tuple(TensorList tensors);

// Each returns nothing if the object is not of the kind, and throws if it is but its value is unusable.
std::optional<int64_t> as_integer(nb::handle object);
std::optional<SymInt> as_symbolic_size(nb::handle object);
/// Either of those.
std::optional<SymInt> as_size(nb::handle object);
std::optional<Scalar> as_number(nb::handle object);
std::optional<Device> as_device(nb::handle object);

template <class Enum, size_t N>
std::optional<Enum> as_constant(nb::handle object, const std::array<nb::handle, N>& constants) {
  const auto* found = std::ranges::find_if(constants, [&](nb::handle each) { return each.is(object); });
  return found != constants.end() ? std::optional(static_cast<Enum>(found - constants.begin())) : std::nullopt;
}

inline bool is_list_or_tuple(nb::handle object) { return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr()); }
inline const char* class_name(nb::handle object) { return Py_TYPE(object.ptr())->tp_name; }

/// Makes the exception being handled Python's current error.
void set_python_error() noexcept;

/// Runs the body of a CPython callback, which returns an object or, with a `failure` value, a number.
template <class Body>
PyObject* guarded(const Body& body) noexcept {
  try {
    return nb::object(body()).release().ptr();
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

template <class Result, class Body>
Result guarded(Result failure, const Body& body) noexcept {
  try {
    return body();
  } catch (...) {
    set_python_error();
    return failure;
  }
}

/// Takes over what a CPython function returned, and throws if it failed.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// Each part of the module.
void bind_errors(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_data(nb::module_& module);
void bind_sparse(nb::module_& module);
void bind_sharing(nb::module_& module);
void bind_profiler(nb::module_& module);
void bind_settings(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_functions(nb::module_& module);
void bind_subclasses(nb::module_& module);
void bind_module_members(nb::module_& module);
void bind_init(nb::module_& module);
void bind_optim(nb::module_& module);
void bind_gradcheck(nb::module_& module);
void bind_packed(nb::module_& module);
void bind_files(nb::module_& module);
void bind_transforms(nb::module_& module);
void bind_compiler(nb::module_& module);
void bind_sym(nb::module_& module);
void bind_export(nb::module_& module);
void bind_pipelining(nb::module_& module);

}  // namespace pullback::python
