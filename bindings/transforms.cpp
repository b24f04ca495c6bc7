// The transforms, over flat lists of tensors. The package adds the nested structures.
#include "bindings/casters.h"
#include "pullback/core/dispatch/layers.h"
#include "pullback/transforms/derivative_level.h"
#include "pullback/transforms/jacobian.h"

namespace pullback::python {
namespace {

using pullback::detail::as_lifted, pullback::detail::unwrap_if_dead;

using namespace func;

/// For a Python function that returns (values, aux).
auto differentiated(nb::handle function) {
  return [function](TensorList inputs) {
    auto [values, aux] = nb::cast<std::pair<Tensors, Tensors>>(function(to_tuple(inputs)));
    all_defined(values);
    all_defined(aux);
    return Outputs(std::move(values), std::move(aux));
  };
}

nb::tuple flattened(const Derivatives& result) {
  return nb::make_tuple(result.derivatives, result.outputs.values, result.outputs.aux);
}

}  // namespace

void bind_transforms(nb::module_& parent) {
  nb::module_ module = parent.def_submodule("_functorch");
  nb::enum_<Randomness>(module, "Randomness")
      .value("error", Randomness::error)
      .value("same", Randomness::same)
      .value("different", Randomness::different);
  module.def("unwrap_if_dead", unwrap_if_dead);
  module.def("is_functorch_wrapped_tensor", [](const Tensor& tensor) { return as_lifted(tensor) != nullptr; });
  module.def("get_unwrapped", [](const Tensor& tensor) {
    return as_lifted(tensor) != nullptr ? as_lifted(tensor)->value : tensor;
  });
  module.def("is_batchedtensor", [](const Tensor& tensor) {
    return as_lifted(tensor) != nullptr && as_lifted(tensor)->level->is_batching();
  });
  module.def("is_legacy_batchedtensor", [](const Tensor&) { return false; });
  module.def("lift_argument", [](const Tensor& tensor) {
    const auto* level = dynamic_cast<const func::detail::DerivativeLevel*>(pullback::detail::thread_state.level);
    check(level != nullptr, "only a function that is being differentiated has arguments to lift");
    return level->wrap(pullback::detail::admit(tensor));
  });
  parent.def("_are_functorch_transforms_active", [] { return pullback::detail::thread_state.level != nullptr; });

  module.def("vmap", [](nb::handle function, const Tensors& inputs, const std::vector<std::optional<int64_t>>& axes,
                        Randomness randomness) {
    const auto call = [&](TensorList samples) { return nb::cast<Tensors>(function(to_tuple(samples))); };
    const auto [results, batched] = func::detail::map_over_batch(call, all_defined(inputs), axes, randomness);
    return std::pair(results, std::vector<bool>(batched.begin(), batched.end()));
  });

  nb::class_<Vjp>(module, "Vjp")
      .def("__init__", [](Vjp* self, nb::handle function,
                          const Tensors& primals) { new (self) Vjp(differentiated(function), all_defined(primals)); })
      .def("outputs", [](const Vjp& self) { return std::pair(self.outputs.values, self.outputs.aux); })
      .def("__call__", [](const Vjp& self, const Tensors& cotangents, bool retain) {
        return self(all_defined(cotangents), retain);
      });

  // Each returns (derivatives, values, aux).
  module.def("grad", [](nb::handle function, const Tensors& primals) {
    return flattened(grad_and_value(differentiated(function), all_defined(primals)));
  });
  module.def("jvp", [](nb::handle function, const Tensors& primals, const Tensors& tangents, bool strict) {
    return flattened(jvp(differentiated(function), all_defined(primals), all_defined(tangents), strict));
  });
  module.def("jacrev", [](nb::handle function, const Tensors& primals, std::optional<int64_t> chunk_size) {
    return flattened(jacrev(differentiated(function), all_defined(primals), chunk_size));
  });
  module.def("jacfwd", [](nb::handle function, const Tensors& primals, Randomness randomness) {
    return flattened(jacfwd(differentiated(function), all_defined(primals), randomness));
  });
}

}  // namespace pullback::python
