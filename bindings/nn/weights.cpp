// The formulas that initialise weights and clip their gradients.
#include "bindings/casters.h"
#include "pullback/nn/clip_grad.h"
#include "pullback/nn/init.h"

namespace pullback::python {

void bind_weights(nb::module_& parent) {
  using namespace nn::init::detail;
  nb::module_ module = parent.def_submodule("_weights");
  module.def("fans_of", [](const std::vector<int64_t>& sizes) {
    const std::vector<SymInt> shape(sizes.begin(), sizes.end());
    const Fans fans = fans_of(shape);
    return std::pair(fans.in, fans.out);
  });
  module.def(
      "xavier_deviation", [](int64_t in, int64_t out, double gain) { return xavier_deviation({in, out}, gain); });
  module.def("kaiming_deviation", kaiming_deviation);
  module.def("uniform_bound", uniform_bound);
  module.def("clip_grads_", [](const Tensors& grads, double max_norm, double order) {
    return nn::clip_grads_(all_defined(grads), max_norm, order);
  });
  module.def("scale_grads_to_norm_", [](const Tensors& grads, double max_norm, const Tensor& total_norm) {
    nn::scale_grads_to_norm_(all_defined(grads), max_norm, total_norm);
  });
}

}  // namespace pullback::python
