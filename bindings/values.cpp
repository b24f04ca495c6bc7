// Conversions between Python's values and Pullback's.
#include "bindings/python.h"

namespace pullback::python {
namespace {

bool is_numpy(nb::handle object, std::string_view prefix) {
  return std::string_view(class_name(object)).starts_with(prefix);
}

bool is_integer(nb::handle object) {
  return PyLong_Check(object.ptr()) || (PyIndex_Check(object.ptr()) != 0 && PySequence_Check(object.ptr()) == 0);
}

}  // namespace

Registered registered;

nb::object to_python(Scalar value) {
  switch (value.dtype()) {
    case DType::boolean: return nb::bool_(value.to<bool>());
    case DType::int64: return nb::int_(value.to<int64_t>());
    case DType::uint64: return nb::int_(value.to<uint64_t>());
    case DType::complex128: {
      const auto number = value.to<std::complex<double>>();
      return checked(PyComplex_FromDoubles(number.real(), number.imag()));
    }
    default: return nb::float_(value.to<double>());
  }
}

nb::object to_size(ShapeRef shape) {
  auto* type = reinterpret_cast<PyTypeObject*>(registered.size.ptr());
  nb::object size = checked(type->tp_alloc(type, std::ssize(shape)));
  for (size_t i = 0; i < shape.size(); ++i) PyTuple_SET_ITEM(size.ptr(), i, size_to_python(shape[i]).release().ptr());
  return size;
}

nb::tuple to_tuple(TensorList tensors) {
  auto tuple = nb::borrow<nb::tuple>(checked(PyTuple_New(std::ssize(tensors))));
  for (size_t i = 0; i < tensors.size(); ++i) PyTuple_SET_ITEM(tuple.ptr(), i, wrap(tensors[i]).release().ptr());
  return tuple;
}

std::optional<int64_t> as_integer(nb::handle object) {
  if (PyBool_Check(object.ptr())) return std::nullopt;
  if (is_tensor(object)) {
    const Tensor& tensor = tensor_in(object);
    const bool integer = kind_of(tensor.dtype()) == DTypeKind::integer && tensor.sym_numel() == 1;
    if (!integer) return std::nullopt;
    const Scalar value = tensor.item();
    check(value.dtype() == DType::int64, "{} is too large for a size or an index", value.to<uint64_t>());
    return value.to<int64_t>();
  }
  if (!is_integer(object)) return std::nullopt;
  const int64_t value = PyLong_AsLongLong(object.ptr());
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

std::optional<Scalar> as_number(nb::handle object) {
  if (PyFloat_Check(object.ptr())) return PyFloat_AS_DOUBLE(object.ptr());
  if (PyBool_Check(object.ptr()) || is_numpy(object, "numpy.bool")) return PyObject_IsTrue(object.ptr()) != 0;
  if (is_numpy(object, "numpy.float")) return PyFloat_AsDouble(object.ptr());
  if (is_tensor(object)) return tensor_in(object).dim() == 0 ? std::optional(tensor_in(object).item()) : std::nullopt;
  if (!is_integer(object)) {
    if (!PyComplex_Check(object.ptr()) && !is_numpy(object, "numpy.complex")) return std::nullopt;
    const Py_complex number = PyComplex_AsCComplex(object.ptr());
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    return std::complex(number.real, number.imag);
  }
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  if (overflow == 0) return value;
  const uint64_t large = PyLong_AsUnsignedLongLong(checked(PyNumber_Index(object.ptr())).ptr());
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return large;
}

std::optional<Device> as_device(nb::handle object) {
  if (const auto known = as_constant<Device>(object, registered.devices)) return known;
  if (!PyUnicode_Check(object.ptr()) && !nb::isinstance(object, registered.device)) return std::nullopt;
  return as_constant<Device>(registered.device(object).attr("_available")(), registered.devices);
}

}  // namespace pullback::python
