// Exported programs.
#include "pullback/export/export.h"

#include <nanobind/stl/filesystem.h>

#include "bindings/casters.h"
#include "pullback/export/program.h"

namespace pullback::python {
namespace {

template <auto exporter>
auto export_python_function(nb::handle function, const Tensors& examples, const std::vector<StoredTensor>& known,
                            const std::vector<DynamicAxis>& axes) {
  const auto call = [&](TensorList inputs) { return nb::cast<Tensors>(function(to_tuple(inputs))); };
  return exporter(call, all_defined(examples), known, axes);
}

}  // namespace

void bind_export(nb::module_& parent) {
  nb::module_ module = parent.def_submodule("_export");
  nb::enum_<StoredTensor::Role>(module, "Role")
      .value("parameter", StoredTensor::Role::parameter)
      .value("buffer", StoredTensor::Role::buffer)
      .value("constant", StoredTensor::Role::constant);
  nb::class_<StoredTensor>(module, "StoredTensor")
      .def(nb::init<std::string, Tensor, StoredTensor::Role>())
      .def_ro("name", &StoredTensor::name)
      .def_ro("tensor", &StoredTensor::tensor)
      .def_ro("role", &StoredTensor::role);
  nb::class_<DynamicAxis>(module, "DynamicAxis")
      .def(nb::init<size_t, int64_t, std::string, bool, std::optional<int64_t>, std::optional<int64_t>>(), nb::arg(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg("min") = nb::none(), nb::arg("max") = nb::none());
  nb::class_<ExportedModule>(module, "Module")
      .def_static("load", ExportedModule::load)
      .def("save", &ExportedModule::save)
      .def("tensors", &ExportedModule::tensors)
      .def_rw("signature", &ExportedModule::signature)
      .def("acts_as_in_training", [](const ExportedModule& self) { return self.program().acts_as_in_training(); })
      .def("text", [](const ExportedModule& self) { return to_string(self); })
      .def("run", [](const ExportedModule& self, const Tensors& inputs, const Tensors& stored) {
        for (size_t i = 0; i < std::min(stored.size(), self.tensors().size()); ++i) {
          const StoredTensor& original = self.tensors()[i];
          check(
              all_defined(stored)[i].shape() == original.tensor.shape() && stored[i].dtype() == original.tensor.dtype(),
              "'{}' was exported as {} of shape {}, and must stay so", original.name, original.tensor.dtype(),
              original.tensor.shape());
        }
        return self.program().run(inputs, stored);
      });
  module.def("export", export_python_function<export_function>);
  module.def("export_stages", export_python_function<export_stages>);
  module.def("end_stage", end_stage);
}

}  // namespace pullback::python
