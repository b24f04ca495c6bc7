// Tensor's properties, and those of its methods that are not ops.
#include "bindings/casters.h"
#include "bindings/core/tensor_type.h"
#include "pullback/autograd/history.h"
#include "pullback/core/host.h"
#include "pullback/ops/creation/copy.h"
#include "pullback/ops/pointwise/comparison.h"

namespace pullback::python {
namespace {

template <class Get>
PyGetSetDef property(const char* name, Get /*get*/, setter set = nullptr) {
  return {name, [](PyObject* self, void*) { return guarded([&] { return nb::cast(Get{}(tensor_in(self))); }); }, set};
}

/// `set` gets a null handle for `del`.
template <class Set>
setter assignment(Set /*set*/) {
  return [](PyObject* self, PyObject* value, void*) {
    return guarded(-1, [&] {
      Set{}(tensor_in(self), nb::handle(value));
      return 0;
    });
  };
}

const Tensor& assigned_tensor(nb::handle value, std::string_view property) {
  check<TypeError>(value && is_tensor(value), "{} must be assigned a Tensor, got {}", property,
                   value ? class_name(value) : "nothing");
  return tensor_in(value);
}

constexpr auto read_grad = [](const Tensor& tensor) {
  Tensor grad = tensor.grad();
  if (!grad.defined() && !tensor.is_leaf() && !tensor.impl()->retains_grad) {
    pullback::detail::host.warn(
        "The .grad attribute of a Tensor that is not a leaf Tensor is being accessed. Backward passes fill it only "
        "after retain_grad()");
  }
  return grad;
};

template <class Function, class... Extra>
void add_method(nb::handle type, const char* name, Function function, const Extra&... extra) {
  nb::cpp_function_def(function, nb::scope(type), nb::name(name), nb::is_method(), extra...);
}

}  // namespace

void add_property_slots(TypeSlots& slots) {
  static std::array properties = {
      property("shape", [](const Tensor& t) { return to_size(t.shape()); }),
      property("ndim", [](const Tensor& t) { return t.dim(); }),
      property("dtype", [](const Tensor& t) { return t.dtype(); }),
      property("device", [](const Tensor& t) { return t.device(); }),
      property("layout", [](const Tensor& t) { return t.layout(); }),
      property("is_leaf", [](const Tensor& t) { return t.is_leaf(); }),
      property("retains_grad", [](const Tensor& t) { return t.impl()->retains_grad; }),
      property("_version", [](const Tensor& t) { return t.impl()->storage->version(); }),
      property("_base", [](const Tensor& t) { return Tensor(t.impl()->base); }),
      property(
          "requires_grad",
          [](const Tensor& t) {
            ++requires_grad_reads;
            return t.requires_grad();
          },
          assignment([](const Tensor& t, nb::handle value) {
            check(value && PyBool_Check(value.ptr()), "requires_grad must be a bool");
            t.requires_grad_(value.is(Py_True));
          })),
      property("grad", read_grad, assignment([](const Tensor& t, nb::handle value) {
                 t.set_grad(!value || value.is_none() ? Tensor() : assigned_tensor(value, "grad"));
               })),
      property(
          "data", [](const Tensor& t) { return autograd::untracked_data(t); },
          assignment([](const Tensor& t, nb::handle value) { autograd::set_data(t, assigned_tensor(value, "data")); })),
      PyGetSetDef{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict},
      PyGetSetDef{},
  };
  slots.push_back({Py_tp_getset, properties.data()});
}

void add_methods(nb::handle type) {
  const auto dim = nb::arg("dim") = nb::none();
  add_method(
      type, "size",
      [](const Tensor& t, std::optional<int64_t> axis) {
        return axis ? size_to_python(t.shape(*axis)) : to_size(t.shape());
      },
      dim);
  add_method(
      type, "stride",
      [](const Tensor& t, std::optional<int64_t> axis) {
        return axis ? nb::object(nb::int_(t.stride(*axis))) : nb::tuple(to_size(t.geometry().strides));
      },
      dim);
  add_method(type, "dim", [](const Tensor& t) { return t.dim(); });
  add_method(type, "numel", [](const Tensor& t) { return size_to_python(t.sym_numel()); });
  add_method(type, "storage_offset", [](const Tensor& t) { return t.geometry().offset.value(); });
  add_method(type, "is_complex", [](const Tensor& t) { return t.is_complex(); });
  add_method(type, "is_floating_point", [](const Tensor& t) { return t.is_floating_point(); });
  add_method(type, "is_inference", [](const Tensor& t) { return t.is_inference(); });
  add_method(
      type, "is_contiguous",
      [](const Tensor& t, std::optional<MemoryFormat> format) {
        return is_contiguous(t, format.value_or(MemoryFormat::contiguous));
      },
      nb::arg("memory_format") = nb::none());
  add_method(type, "data_ptr", [](const Tensor& t) {
    return t.device() == Device::meta ? 0 : reinterpret_cast<uintptr_t>(t.data_ptr());
  });
  add_method(type, "item", [](const Tensor& t) { return to_python(t.item()); });
  add_method(type, "equal", [](const Tensor& t, const Tensor& other) { return equal(t, other); }, nb::arg("other"));
  add_method(
      type, "requires_grad_", [](const Tensor& t, bool wanted) { return t.requires_grad_(wanted); },
      nb::arg("requires_grad") = true);
  add_method(type, "retain_grad", [](const Tensor& t) { t.retain_grad(); });
  add_method(type, "detach_", [](const Tensor& t) {
    autograd::detach_(t);
    return t;
  });
}

}  // namespace pullback::python
