// Tensor subclasses and modes written in Python: `__torch_function__` and `__torch_dispatch__`.
#include "bindings/casters.h"
#include "bindings/core/modes.h"
#include "bindings/ops/callable.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/shape/reshape.h"

namespace pullback::python {
namespace {

using pullback::detail::Param;

struct FunctionOverrides {
  bool by_subclasses = true;
  bool by_mode = false;
};

constinit thread_local FunctionOverrides function_overrides;
nb::handle torch_function_name;
nb::handle disabled_torch_function;

bool overrides_functions(PyObject* value) {
  PyTypeObject* type = Py_TYPE(value);
  // Only a class written in Python can define `__torch_function__`.
  if (type == registered.tensor || PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) == 0) return false;
  const PyObject* handler = _PyType_Lookup(type, torch_function_name.ptr());
  return handler != nullptr && handler != disabled_torch_function.ptr();
}

/// Calls `handler(name, args, kwargs)`, and reads its result as the op's.
Tensors call_dispatch_handler(const nb::object& handler, const Call& call) {
  nb::list args;
  const nb::dict kwargs;
  for (size_t i = 0; i < call.args.size(); ++i) {
    const Param& param = call.op.params()[i];
    nb::object value = to_python(call.args[i]);
    // A composite may give a number to an op that takes only tensors from Python, and the handler will call that op.
    if (param.type == pullback::detail::ParamType::tensor && !value.is_none() && !is_tensor(value))
      value = wrap(full({}, *pullback::detail::number_in(call.input(i)), call.input(i).options()));
    if (param.keyword_only) {
      kwargs[nb::str(param.name.data(), param.name.size())] = value;
    } else {
      args.append(value);
    }
  }
  const std::string name = std::string(call.op.public_name()) + (call.in_place ? "_" : "");
  const nb::object result = handler(name, nb::tuple(args), kwargs);
  if (is_tensor(result)) return {tensor_in(result)};
  if (const std::optional<Scalar> number = as_number(result)) return {*Operand(*number)};
  Tensors results;
  const bool fits = result.is_none() ? call.in_place || call.op.writes_arguments() : nb::try_cast(result, results);
  check<TypeError>(fits && (call.in_place || call.op.writes_arguments() || !results.empty()),
                   "__torch_dispatch__ must return the tensors of {}, got {}", name, class_name(result));
  return results;
}

/// Its state is its Python object, which lives as long as the tensor does.
struct PythonSubclass final : Subclass {
  std::optional<Tensors> dispatch(const Call& call) override {
    return call_dispatch_handler(registered.dispatch.attr("_call_subclasses"), call);
  }
};

class PythonMode final : public Mode {
 public:
  explicit PythonMode(nb::object handler) : handler_(std::move(handler)) {}
  Tensors dispatch(const Call& call) override { return call_dispatch_handler(handler_, call); }

 private:
  nb::object handler_;
};

PyTypeObject* tensor_subclass(const nb::type_object& type) {
  auto* subclass = reinterpret_cast<PyTypeObject*>(type.ptr());
  check<TypeError>(
      PyType_IsSubtype(subclass, registered.tensor_base) != 0, "{} is not a subclass of Tensor", subclass->tp_name);
  return subclass;
}

}  // namespace

bool is_overridden(ListRef<PyObject*> values) {
  const FunctionOverrides state = function_overrides;
  if (state.by_mode || !state.by_subclasses) return state.by_mode;
  return std::ranges::any_of(values, [](PyObject* value) {
    if (!is_list_or_tuple(value)) return overrides_functions(value);
    PyObject** items = PySequence_Fast_ITEMS(value);
    return std::any_of(items, items + PySequence_Fast_GET_SIZE(value), overrides_functions);
  });
}

nb::object call_torch_function(nb::handle function, PythonArgs args) {
  nb::list positional;
  for (PyObject* value : args.positional()) positional.append(nb::handle(value));
  const nb::dict named;
  for (size_t i = 0; i < args.keyword_count(); ++i) {
    named[nb::handle(PyTuple_GET_ITEM(args.keywords, i))] = nb::handle(args.values[args.positional().size() + i]);
  }
  return registered.overrides.attr("_call_overrides")(function, nb::tuple(positional), named);
}

void bind_subclasses(nb::module_& module) {
  torch_function_name = PyUnicode_InternFromString("__torch_function__");
  module.def(
      "_register_disabled_torch_function", [](nb::object marker) { disabled_torch_function = marker.release(); });
  module.def(
      "_exchange_function_subclasses", [](bool on) { return std::exchange(function_overrides.by_subclasses, on); });
  module.def("_exchange_function_mode", [](bool on) { return std::exchange(function_overrides.by_mode, on); });
  module.def("_len_torch_dispatch_stack", [] {
    size_t count = 0;
    for (const Mode* mode = pullback::detail::thread_state.mode; mode != nullptr; mode = mode->outer) ++count;
    return count;
  });
  module.def("_is_overridden", [](const nb::args& values) {
    return is_overridden(ListRef<PyObject*>(PySequence_Fast_ITEMS(values.ptr()), values.size()));
  });
  module.def(
      "_overrides_functions",
      [](nb::handle value) { return function_overrides.by_subclasses && overrides_functions(value.ptr()); },
      nb::arg().none());

  // A new object of `type` over the same elements, with or without the history.
  module.def("_as_type", [](const nb::type_object& type, const Tensor& tensor, bool with_history) {
    check<NotImplementedError>(
        !nb::hasattr(type, "__torch_dispatch__") || tensor.impl()->is_subclass(),
        "a class with __torch_dispatch__ must make its tensors with Tensor._make_wrapper_subclass");
    // A mode would give the new tensor its Python object, of the wrong type.
    const Scoped no_mode(pullback::detail::thread_state.mode, nullptr);
    Tensor made = with_history ? alias(tensor) : tensor.detach();
    const auto* existing = static_cast<PyObject*>(made.impl()->host_object);
    check(existing == nullptr || !made.impl()->is_subclass() || Py_TYPE(existing) == tensor_subclass(type),
          "a tensor that has __torch_dispatch__ cannot be given another type");
    return wrap(std::move(made), tensor_subclass(type));
  });
  module.def(
      "_make_wrapper",
      [](const nb::type_object& type, const std::vector<int64_t>& shape,
         const std::optional<std::vector<int64_t>>& strides, int64_t offset, DType dtype, Device device) {
        const Tensor prototype = pullback::detail::allocate_tensor(ShapeRef(shape).copy(), {}, dtype, Device::meta);
        check(!strides || strides->size() == shape.size(), "_make_wrapper_subclass: the strides do not fit the size {}",
              prototype.shape());
        Geometry geometry{
            prototype.geometry().shape, strides ? ShapeRef(*strides).copy() : prototype.geometry().strides, offset};
        return wrap(make_subclass_tensor(make_ref<PythonSubclass>(), std::move(geometry), dtype, device),
                    tensor_subclass(type));
      });
  nb::class_<PythonMode>(module, "_DispatchMode")
      .def(nb::init<nb::object>())
      .def("enter", enter_mode<PythonMode>)
      .def("exit", leave_mode<PythonMode>);
}

}  // namespace pullback::python
