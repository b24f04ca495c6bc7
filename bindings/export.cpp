// Exported programs.
#include "pullback/export/export.h"

#include <nanobind/stl/complex.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string_view.h>

#include "bindings/casters.h"
#include "pullback/export/prediction.h"
#include "pullback/export/tracer.h"

namespace pullback::python {
namespace {

template <auto exporter>
auto export_python_function(nb::handle function, const Tensors& examples, const std::vector<StoredTensor>& known,
                            const std::vector<DynamicAxis>& axes) {
  const auto call = [&](TensorList inputs) { return nb::cast<Tensors>(function(to_tuple(inputs))); };
  return exporter(call, all_defined(examples), known, axes);
}

void check_stored(const ExportedModule& module, const Tensors& stored) {
  check(all_defined(stored).size() == module.tensors().size(), "the exported program has {} stored tensors, but got {}",
        module.tensors().size(), stored.size());
  for (size_t i = 0; i < stored.size(); ++i) {
    const auto& [name, original, role] = module.tensors()[i];
    check(stored[i].shape() == original.shape() && stored[i].dtype() == original.dtype(),
          "'{}' was exported as {} of shape {}, and must stay so", name, original.dtype(), original.shape());
  }
}

ExportedModule with_tensors(const ExportedModule& module, const Tensors& stored) {
  check_stored(module, stored);
  std::vector<StoredTensor> tensors = module.tensors();
  for (size_t i = 0; i < stored.size(); ++i) tensors[i].tensor = stored[i];
  ExportedModule copy(std::make_shared<pullback::detail::exported::Program>(module.program()), std::move(tensors));
  copy.signature = module.signature;
  return copy;
}

/// Makes the plain Python objects from which `export/_listing.py` builds its classes.
class ProgramDescriber {
 public:
  explicit ProgramDescriber(const ExportedModule& module) : program_(module.program()) {
    Tensors stored;
    for (const StoredTensor& each : module.tensors()) stored.push_back(each.tensor);
    values_ = predict_values(program_, stored);
  }

  nb::dict describe() const {
    nb::list values, inputs, numbers, guards, calls;
    for (const Tensor& value : values_) {
      values.append(value.defined()
                        ? nb::object(nb::make_tuple(sizes(value.shape()), value.dtype(), value.is_contiguous()))
                        : nb::none());
    }
    for (const auto& input : program_.inputs) inputs.append(input.value);
    for (const auto& [value, each] : program_.numbers) numbers.append(nb::make_tuple(value, number(each)));
    for (const auto& [op, left, right, holds] : program_.guards)
      guards.append(
          nb::make_tuple(op == SymOp::equal ? (holds ? "==" : "!=") : (holds ? "<" : ">="), size(left), size(right)));
    for (const auto& instruction : program_.instructions) calls.append(call(instruction));
    nb::dict description;
    description["values"] = values;
    description["inputs"] = inputs;
    description["stored"] = program_.stored;
    description["numbers"] = numbers;
    description["guards"] = guards;
    description["calls"] = calls;
    description["outputs"] = program_.outputs;
    return description;
  }

 private:
  /// A number, ("symbol", name, example) or (operator, left, right).
  static nb::object size(SymInt size) {
    if (!size.is_symbolic()) return nb::int_(size.value());
    const SymExpr& e = size.expression();
    if (e.op == SymOp::symbol) return nb::make_tuple("symbol", e.name, e.example);
    return nb::make_tuple(
        std::to_array({"+", "-", "*", "/"}).at(static_cast<size_t>(e.op) - static_cast<size_t>(SymOp::add)),
        ProgramDescriber::size(e.left), ProgramDescriber::size(e.right));
  }

  static nb::list sizes(ShapeRef shape) {
    nb::list list;
    for (const SymInt each : shape) list.append(size(each));
    return list;
  }

  static nb::object number(const Scalar& value) {
    if (is_complex(value.dtype())) return nb::cast(value.to<std::complex<double>>());
    if (is_floating(value.dtype())) return nb::float_(value.to<double>());
    if (value.dtype() == DType::boolean) return nb::bool_(value.to<bool>());
    return value.dtype() == DType::uint64 ? nb::int_(value.to<uint64_t>()) : nb::int_(value.to<int64_t>());
  }

  /// (kind, content), where the content of a tensor is the number of its value.
  static nb::tuple argument(const Arg& arg, std::span<const int32_t> operands) {
    switch (arg.kind()) {
      case Arg::Kind::tensor: return nb::make_tuple("value", operands[0]);
      case Arg::Kind::tensors: return nb::make_tuple("values", std::vector(operands.begin(), operands.end()));
      case Arg::Kind::size: return nb::make_tuple("size", size(arg.as<SymInt>()));
      case Arg::Kind::sizes: return nb::make_tuple("sizes", sizes(arg.as<ShapeRef>()));
      case Arg::Kind::text: return nb::make_tuple("plain", arg.as<std::string_view>());
      case Arg::Kind::dtype: return nb::make_tuple("plain", arg.as<DType>());
      case Arg::Kind::device: return nb::make_tuple("plain", arg.as<Device>());
      case Arg::Kind::format: return nb::make_tuple("plain", arg.as<MemoryFormat>());
      case Arg::Kind::none: return nb::make_tuple("plain", nb::none());
      default: return nb::make_tuple("plain", number(arg.as<Scalar>()));
    }
  }

  nb::tuple call(const pullback::detail::exported::Instruction& instruction) const {
    const Op& op = *instruction.op;
    const Tensors operands = operands_of(instruction, values_);
    const pullback::detail::BoundArgs bound(instruction.arguments, operands, {});
    const Call call{op, bound, instruction.in_place};
    nb::dict arguments;
    std::span<const int32_t> remaining = instruction.operands;
    for (size_t i = 0; i < call.args.size(); ++i) {
      const size_t count = call.args[i].tensors().size();
      arguments[nb::cast(op.params()[i].name)] = argument(call.args[i], remaining.first(count));
      remaining = remaining.subspan(count);
    }
    const std::optional<DType> operand_dtype =
        op.form.operand_dtype != nullptr ? std::optional(op.form.operand_dtype(call)) : std::nullopt;
    return nb::make_tuple(op.name, arguments, instruction.results, instruction.in_place, op.is_view(),
                          op.decomposition != nullptr, operand_dtype, instruction.module_path);
  }

  const pullback::detail::exported::Program& program_;
  std::vector<Tensor> values_;
};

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
      .def("describe", [](const ExportedModule& self) { return ProgramDescriber(self).describe(); })
      .def("with_fused_ops_expanded", pullback::detail::exported::expand_fused_ops)
      .def("with_tensors", with_tensors)
      .def("__deepcopy__", [](nb::object self, nb::handle /*memo*/) { return self; })
      .def("run", [](const ExportedModule& self, const Tensors& inputs, const Tensors& stored) {
        check_stored(self, stored);
        return self.program().run(inputs, stored);
      });
  module.def("export", export_python_function<export_function>);
  module.def("export_stages", export_python_function<export_stages>);
  module.def("end_stage", end_stage);
  module.def("set_module_path", pullback::detail::exported::set_module_path);
}

}  // namespace pullback::python
