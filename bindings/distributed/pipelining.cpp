// The split backward pass, schedules and their executor.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>

#include "bindings/casters.h"
#include "pullback/distributed/pipelining/backward.h"
#include "pullback/distributed/pipelining/executor.h"
#include "pullback/distributed/pipelining/schedule/builtin.h"
#include "pullback/distributed/pipelining/schedule/csv.h"
#include "pullback/distributed/pipelining/schedule/simulate.h"
#include "pullback/distributed/pipelining/schedule/timeline.h"
#include "pullback/io/file.h"

namespace pullback::python {
namespace {

using pipelining::Executor;
using pipelining::Schedule;
using pipelining::StageOutputs;

void bind_stage_backward(nb::module_& module) {
  nb::class_<autograd::WeightHalf>(module, "WeightHalf")
      .def("run", [](autograd::WeightHalf& half, const Tensors& weights, bool retain_graph) {
        half.run(all_defined(weights), retain_graph);
      });
  module.def("backward", [](const Tensors& outputs, const Tensors& grads, const Tensors& inputs, bool retain_graph) {
    return StageOutputs(outputs).backward(grads, inputs, retain_graph);
  });
  module.def("backward_input", [](const Tensors& outputs, const Tensors& grads, const Tensors& inputs) {
    autograd::InputHalf half = StageOutputs(outputs).backward_input(grads, inputs);
    return std::pair(std::move(half.grads), std::move(half.rest));
  });
}

void bind_executor(nb::module_& module) {
  nb::class_<pipelining::Stage>(module, "Stage")
      .def("__init__", [](pipelining::Stage* self, int index, const nb::object& forward,
                          const std::vector<distributed::GradientSync*>& syncs, const Tensors& weights) {
        const auto call = [forward](TensorList inputs, int microbatch) {
          return nb::cast<Tensors>(forward(to_tuple(inputs), microbatch));
        };
        std::construct_at(self, pipelining::Stage{index, call, syncs, weights});
      });
  nb::class_<Executor>(module, "Executor")
      .def(nb::init<Schedule, std::vector<pipelining::Stage>, distributed::Group>())
      .def("step", &Executor::step)
      .def("evaluate", &Executor::evaluate)
      .def("schedule", &Executor::schedule, nb::rv_policy::copy)
      .def("tune", [](Executor& self, double limit,
                      const std::string& like) { self.tune(limit, pipelining::placement_of(like)); })
      .def("step_times",
           [](const Executor& self) {
             const double measured = duration_of(self.timeline());
             return std::pair(measured, simulate(self.schedule(), self.measured_costs()).step_time);
           })
      .def("pictures", [](const Executor& self, const std::string& title) {
        const pipelining::Timeline timeline = self.timeline();
        return std::pair(pipelining::to_svg(timeline, title), pipelining::to_perfetto(timeline));
      });
}

}  // namespace

void bind_pipelining(nb::module_& parent) {
  nb::module_ module = parent.def_submodule("_pipelining");
  nb::class_<Schedule>(module, "Schedule")
      .def_ro("stages", &Schedule::stages)
      .def_ro("microbatches", &Schedule::microbatches)
      .def("csv", pipelining::to_csv);
  module.def("make_schedule", [](const std::string& name, int ranks, int microbatches, int stages_per_rank) {
    return pipelining::make_schedule(name, ranks, microbatches, stages_per_rank);
  });
  module.def("load_schedule", pipelining::load_schedule);
  module.def(
      "replace_file", [](const std::filesystem::path& path, const std::string& text) { io::replace_file(path, text); });
  bind_stage_backward(module);
  bind_executor(module);
}

}  // namespace pullback::python
