// Modes, threads, memory, printing and random state.
#include "bindings/casters.h"
#include "bindings/ops/arguments.h"
#include "pullback/autograd/anomaly.h"
#include "pullback/autograd/forward_mode/forward_mode.h"
#include "pullback/base/thread_team.h"
#include "pullback/core/generator_state.h"
#include "pullback/core/thread_state.h"
#include "pullback/io/print.h"

namespace pullback::python {

void bind_settings(nb::module_& module) {
  using pullback::detail::thread_state;
  module.def("is_grad_enabled", is_grad_enabled);
  module.def("is_inference_mode_enabled", is_inference_mode_enabled);
  module.def("_exchange_grad_enabled", [](bool enabled) { return std::exchange(thread_state.grad_enabled, enabled); });
  module.def("_exchange_inference_mode", [](bool enabled) { return std::exchange(thread_state.inference, enabled); });
  module.def("_autocast_dtype", [] { return thread_state.autocast; });
  module.def(
      "_exchange_autocast", [](std::optional<DType> dtype) { return std::exchange(thread_state.autocast, dtype); },
      nb::arg().none());
  module.def("is_anomaly_enabled", [] { return autograd::anomaly_detection().enabled; });
  module.def("is_anomaly_check_nan_enabled", [] { return autograd::anomaly_detection().check_nan; });
  module.def(
      "set_anomaly_enabled",
      [](bool enabled, bool check_nan) { autograd::set_anomaly_detection({enabled, check_nan}); }, nb::arg("enabled"),
      nb::arg("check_nan") = true);
  nb::class_<autograd::DualLevel>(module, "_DualLevel").def(nb::init());

  module.def("get_default_dtype", default_dtype);
  module.def("set_default_dtype", set_default_dtype);
  module.def("get_default_device", [] { return default_device; });
  module.def("_exchange_default_device", [](Device device) { return std::exchange(default_device, device); });
  module.def("promote_types", promote_types);
  module.def("can_cast", can_cast);
  module.def("get_num_threads", num_threads);
  module.def("set_num_threads", set_num_threads);
  module.def("_rehearse", [](const nb::callable& function) {
    const Rehearsal rehearsal;
    function();
    const auto [loops, work, longest, shared] = rehearsal.totals();
    return nb::make_tuple(loops, work, longest, shared);
  });
  module.def("_allocated_bytes", allocated_bytes);
  module.def("release_cached_memory", release_cached_memory, "Returns memory that no tensor uses to the system.");

  nb::class_<PrintOptions>(module, "_PrintOptions")
      .def(nb::init<int, int64_t, int64_t, int64_t, std::optional<bool>>(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none());
  module.def("_format_elements", format_elements);

  const nb::class_<Generator::State> opaque_state(module, "_GeneratorState");
  nb::class_<Generator>(module, "_Generator")
      .def(nb::init<uint64_t>())
      .def("manual_seed", [](Generator& self, uint64_t seed) { self.manual_seed(seed); })
      .def_prop_ro("seed", [](const Generator& self) { return self.state().seed; })
      .def_prop_ro("is_twister", [](const Generator& self) { return self.engine() == RandomEngine::mersenne_twister; })
      .def_prop_rw("state", &Generator::state, &Generator::set_state, nb::rv_policy::move)
      .def("to_bytes",
           [](const Generator& self) {
             const std::vector<uint8_t> bytes = state_to_bytes(self.state());
             return nb::bytearray(bytes.data(), bytes.size());
           })
      .def("load_bytes", [](Generator& self, const nb::bytes& bytes) {
        self.set_state(state_from_bytes({static_cast<const uint8_t*>(bytes.data()), bytes.size()}));
      });
  module.def("_use_twister", [](bool wanted) {
    set_random_engine(wanted ? RandomEngine::mersenne_twister : RandomEngine::philox);
  });
  module.attr("_default_generator") = nb::cast(&default_generator(), nb::rv_policy::reference);
}

}  // namespace pullback::python
