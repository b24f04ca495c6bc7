// `compile`, `explain` and the compiler's settings.
#include "bindings/casters.h"
#include "pullback/compiler/compile.h"

namespace pullback::python {
namespace {

nb::object call_with(nb::handle function, const nb::tuple& args, const nb::dict& kwargs) {
  return checked(PyObject_Call(function.ptr(), args.ptr(), kwargs.ptr()));
}

void bind_explanation(nb::module_& module) {
  nb::class_<ExplainedGraph>(module, "ExplainedGraph")
      .def_ro("is_backward", &ExplainedGraph::is_backward)
      .def_ro("op_count", &ExplainedGraph::op_count)
      .def_ro("break_reason", &ExplainedGraph::break_reason)
      .def_ro("line", &ExplainedGraph::line)
      .def_ro("recompilation", &ExplainedGraph::recompilation)
      .def_ro("stages", &ExplainedGraph::stages)
      .def_ro("saved", &ExplainedGraph::saved)
      .def_ro("saved_sizes", &ExplainedGraph::saved_sizes)
      .def_ro("recomputed", &ExplainedGraph::recomputed)
      .def_ro("kernels", &ExplainedGraph::kernels)
      .def_prop_ro("saved_bytes", &ExplainedGraph::saved_bytes);
  nb::class_<Explanation>(module, "Explanation")
      .def_ro("graphs", &Explanation::graphs)
      .def_ro("dot", &Explanation::dot)
      .def("summary", &Explanation::summary)
      .def("text", [](const Explanation& explanation) { return to_string(explanation); });
}

}  // namespace

void bind_compiler(nb::module_& parent) {
  nb::module_ module = parent.def_submodule("_compiler");
  nb::enum_<Partitioner>(module, "Partitioner")
      .value("default", Partitioner::save_all)
      .value("min_cut", Partitioner::min_cut);
  nb::enum_<Stance>(module, "Stance")
      .value("default", Stance::compile)
      .value("force_eager", Stance::force_eager)
      .value("eager_on_recompile", Stance::eager_on_recompile)
      .value("fail_on_recompile", Stance::fail_on_recompile);
  nb::class_<CompileOptions>(module, "Options")
      .def(nb::init<std::optional<bool>, bool, Partitioner, double>(), nb::arg().none(), nb::arg(), nb::arg(),
           nb::arg());
  bind_explanation(module);

  nb::class_<Compiler>(module, "Compiler")
      .def(nb::init<const CompileOptions&>())
      .def("run", [](const Compiler& compiler, nb::handle function, const nb::tuple& args, const nb::dict& kwargs) {
        nb::object result;
        compiler.run([&] { result = call_with(function, args, kwargs); });
        return result;
      });
  nb::class_<ExplainingCompiler>(module, "ExplainingCompiler")
      .def(nb::init<const CompileOptions&>())
      .def("explain", [](const ExplainingCompiler& compiler, nb::handle function) {
        return compiler.explain([&] { return nb::cast<Tensors>(function()); });
      });

  module.def("run_eagerly", [](nb::handle function, const nb::tuple& args, const nb::dict& kwargs) {
    nb::object result;
    compiler::run_eagerly([&] { result = call_with(function, args, kwargs); });
    return result;
  });
  module.def("is_compiling", compiler::is_compiling);
  module.def("graph_break", compiler::graph_break);
  module.def("mark_dynamic", compiler::mark_dynamic);
  module.def("set_stance", compiler::set_stance);
  module.def("reset", compiler::reset);
}

}  // namespace pullback::python
