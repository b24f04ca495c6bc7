// The extension module, and the services of the interpreter that the library calls as its host.
#include "bindings/casters.h"
#include "bindings/core/release.h"
#include "bindings/distributed/distributed.h"
#include "pullback/core/host.h"

namespace pullback::python {
namespace {

void run_without_gil(FunctionRef<void()> work) {
  std::optional<nb::gil_scoped_release> released;
  if (PyGILState_Check() != 0) released.emplace();
  work();
}

void run_with_gil(FunctionRef<void()> work) {
  std::optional<nb::gil_scoped_acquire> acquired;
  if (PyGILState_Check() == 0) acquired.emplace();
  work();
}

void hold_python_object(void* host_object, bool held) {
  std::optional<nb::gil_scoped_acquire> acquired;
  if (PyGILState_Check() == 0) acquired.emplace();
  if (held) {
    Py_INCREF(static_cast<PyObject*>(host_object));
  } else {
    Py_DECREF(static_cast<PyObject*>(host_object));
  }
}

void warn_in_python(const std::string& message) {
  if (PyErr_WarnEx(PyExc_UserWarning, message.c_str(), 1) != 0) throw nb::python_error();
}

void check_python_signals() {
  const nb::gil_scoped_acquire acquired;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

std::string python_stack_trace() {
  return nb::cast<std::string>(nb::str("").attr("join")(nb::module_::import_("traceback").attr("format_stack")()));
}

/// The innermost line outside the package.
std::string python_source_line() {
  static const std::string package = nb::cast<std::string>(nb::module_::import_("pullback").attr("__path__")[0]) + "/";
  for (nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame())); frame;) {
    auto* native = reinterpret_cast<PyFrameObject*>(frame.ptr());
    const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(native)));
    const nb::bytes file = nb::steal<nb::bytes>(
        checked(PyUnicode_AsEncodedString(
                    reinterpret_cast<PyCodeObject*>(code.ptr())->co_filename, "utf-8", "backslashreplace"))
            .release());
    if (!std::string_view(file.c_str()).starts_with(package))
      return fmt::format("{}:{}", file.c_str(), PyFrame_GetLineNumber(native));
    frame = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(native)));
  }
  return {};
}

nb::handle kept(nb::object object) { return object.release(); }

template <size_t N>
void keep_all(std::array<nb::handle, N>& slots, const nb::tuple& constants) {
  check(constants.size() == N, "expected {} constants, got {}", N, constants.size());
  for (size_t i = 0; i < N; ++i) slots[i] = kept(constants[i]);
}

void register_constants(nb::object size, const nb::tuple& dtypes, const nb::tuple& devices, const nb::tuple& layouts,
                        const nb::tuple& formats) {
  registered.size = kept(std::move(size));
  keep_all(registered.dtypes, dtypes);
  keep_all(registered.devices, devices);
  keep_all(registered.layouts, layouts);
  keep_all(registered.formats, formats);
  registered.device = registered.devices[0].type();
}

void register_tensor(nb::type_object tensor, nb::object overrides, nb::object dispatch) {
  registered.tensor = reinterpret_cast<PyTypeObject*>(kept(std::move(tensor)).ptr());
  registered.overrides = kept(std::move(overrides));
  registered.dispatch = kept(std::move(dispatch));
}

void bind_distributed(nb::module_& parent) {
  nb::module_ module = parent.def_submodule("_distributed");
  for (const auto bind : {bind_launch, bind_collectives, bind_layouts, bind_dtensor, bind_parallel, bind_checkpoint})
    bind(module);
}

}  // namespace
}  // namespace pullback::python

NB_MODULE(_C, module) {
  using namespace pullback::python;
  // The registered objects are immortal by design, and keep some of the module's alive.
  nb::set_leak_warnings(false);
  pullback::detail::host = {run_without_gil,      run_with_gil,       hold_python_object, warn_in_python,
                            check_python_signals, python_stack_trace, python_source_line};
  module.attr("__version__") = PULLBACK_VERSION;
  module.def("_register_constants", register_constants);
  module.def("_register_tensor", register_tensor);
  for (const auto bind :
       {bind_errors,   bind_settings, bind_tensor, bind_ops,         bind_data,       bind_sparse,
        bind_sharing,  bind_profiler, bind_engine, bind_functions,   bind_subclasses, bind_transforms,
        bind_compiler, bind_sym,      bind_export, bind_distributed, bind_pipelining, bind_module_members,
        bind_init,     bind_packed,   bind_files,  bind_optim,       bind_gradcheck,  bind_release}) {
    bind(module);
  }
}
