// The check of derivatives against finite differences.
#include "pullback/testing/gradcheck.h"
#include "bindings/casters.h"

namespace pullback::python {

void bind_gradcheck(nb::module_& module) {
  using Options = autograd::GradcheckOptions;
  nb::class_<Options>(module, "_GradcheckOptions")
      .def(nb::init<double, double, double, double, bool, bool, bool, bool, bool, bool>(), nb::kw_only(),
           nb::arg("eps"), nb::arg("atol"), nb::arg("rtol"), nb::arg("repeat_tolerance"), nb::arg("fast"),
           nb::arg("reverse"), nb::arg("batched_reverse"), nb::arg("undefined_gradients"), nb::arg("forward"),
           nb::arg("batched_forward"));
  module.def("_gradcheck", [](nb::handle function, const Tensors& inputs, const Options& options) {
    const auto call = [&](TensorList given) { return func::Outputs(nb::cast<Tensors>(function(to_tuple(given)))); };
    autograd::gradcheck(call, inputs, options);
  });
}

}  // namespace pullback::python
