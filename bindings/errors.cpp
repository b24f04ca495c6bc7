// Gives each of Pullback's exceptions the Python type that PyTorch raises in its place.
#include "bindings/python.h"
#include "pullback/autograd/checkpoint/checkpoint.h"
#include "pullback/ops/linalg/factor/error.h"
#include "pullback/testing/gradcheck.h"

namespace pullback::python {
namespace {

PyObject* out_of_memory_type = nullptr;
PyObject* checkpoint_error_type = nullptr;
PyObject* linalg_error_type = nullptr;
PyObject* gradcheck_error_type = nullptr;

PyObject* add_runtime_error(nb::module_& module, const std::string& name) {
  PyObject* type =
      checked(PyErr_NewException(("pullback._C." + name).c_str(), PyExc_RuntimeError, nullptr)).release().ptr();
  module.attr(name.c_str()) = nb::handle(type);
  return type;
}

PyObject* python_type_of(const Error& error) {
  if (dynamic_cast<const ValueError*>(&error) != nullptr) return PyExc_ValueError;
  if (dynamic_cast<const TypeError*>(&error) != nullptr) return PyExc_TypeError;
  if (dynamic_cast<const IndexError*>(&error) != nullptr) return PyExc_IndexError;
  if (dynamic_cast<const NotImplementedError*>(&error) != nullptr) return PyExc_NotImplementedError;
  if (dynamic_cast<const IoError*>(&error) != nullptr) return PyExc_OSError;
  if (dynamic_cast<const autograd::CheckpointError*>(&error) != nullptr) return checkpoint_error_type;
  if (dynamic_cast<const autograd::GradcheckError*>(&error) != nullptr) return gradcheck_error_type;
  if (dynamic_cast<const autograd::UnstableOutputError*>(&error) != nullptr) return PyExc_AssertionError;
  if (dynamic_cast<const LinAlgError*>(&error) != nullptr) return linalg_error_type;
  return dynamic_cast<const OutOfMemoryError*>(&error) != nullptr ? out_of_memory_type : PyExc_RuntimeError;
}

}  // namespace

void set_python_error() noexcept {
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const Error& error) {
    PyErr_SetString(python_type_of(error), error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

void bind_errors(nb::module_& module) {
  out_of_memory_type = add_runtime_error(module, "OutOfMemoryError");
  checkpoint_error_type = add_runtime_error(module, "CheckpointError");
  linalg_error_type = add_runtime_error(module, "_LinAlgError");
  gradcheck_error_type = add_runtime_error(module, "_GradcheckError");
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error&) {
      set_python_error();
    }
  });
}

}  // namespace pullback::python
